"""What an earlier release stored must open whole. This journal is never written again."""

import shutil
from contextlib import closing
from pathlib import Path

from runner.serve.state.journal import Journal


def test_a_journal_written_in_format_1_opens_whole(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "journal-v1", tmp_path / "journal")
    with closing(Journal(folder)) as journal:
        assert journal.instances() == {"gone"}
        answered, cut_off = journal.entries("gone")
        assert (answered.seq, answered.outcome.body) == (2, "答え is 42")
        assert (cut_off.seq, cut_off.resumable, cut_off.outcome) == (3, True, None)
        assert [journal.has_run_turn(delivery, 1) for delivery in (1, 4)] == [True, False]
