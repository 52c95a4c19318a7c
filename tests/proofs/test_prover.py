"""What a long-lived client remembers in order to prove its calls."""

from relay.proofs import prover
from relay.protocol.files import Upload
from relay.protocol.model import Attachment


async def test_only_the_latest_uploads_are_remembered(team):
    proving = prover.Prover(team.ann.keys)
    for n in range(1200):
        proving.note_reply(Upload(str(n), Attachment("a", 0, "0" * 64), 0, b""), None)
    assert list(proving._files) == [str(n) for n in range(200, 1200)]
