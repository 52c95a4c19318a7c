"""Reviewing a change and taking it."""

import subprocess

import pytest

from party_tui.markup.diff import Diff
from relay.transport import transfer
from runner.changes.change import decode
from runner.changes.snapshot import uncommitted
from tests.tui.seat import NARROW, log_of

BEFORE = "".join(f"def step_{n}(total):\n    return total + {n}\n" for n in range(30))
AFTER = BEFORE.replace("total + 1\n", "total * 1\n").replace("    return total + 25\n", "")


def git(folder, *words):
    who = "-c", "user.name=Ann", "-c", "user.email=ann@example.org"
    return subprocess.check_output(["git", *who, *words], cwd=folder, text=True)


def edit(folder):
    (folder / "steps.py").write_text(AFTER)
    (folder / "zeta.txt").write_text("last \x1b[2J\n")


@pytest.fixture
def checkout(tmp_path, machine):
    (folder := tmp_path / "project").mkdir()
    (folder / "steps.py").write_text(BEFORE)
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Begin")
    machine.checkout = folder
    return folder


@pytest.fixture
def patch(checkout):
    edit(checkout)
    data = uncommitted(checkout).encode()
    git(checkout, "checkout", "-q", ".")
    git(checkout, "clean", "-qf")
    return data


@pytest.fixture
async def shared(team, patch):
    file = await team.bob.run(transfer.upload("fix.patch", patch))
    await team.bob.send("general", "here", files=[file])


def test_words_are_coloured_and_the_changed_ones_marked(patch):
    diff = Diff(decode(patch).files)
    row = next(row for row in diff.rows(split=True) if row.pair[0] != row.pair[1])
    old, new = (diff.parts(row, line) for line in row.lines)
    assert [part.text for part in old + new if part.changed] == ["+", "*"]
    assert [part.text for part in new if part.tone == "primary"] == ["return"]


async def test_comments_go_as_one_reply_with_file_and_line(team, screen, shared):
    async with screen() as ann:
        await ann.enter("/preview")
        await ann.sees("2 files +2 −2", "last ␛[2J")
        assert any("total + 1" in line and "total * 1" in line for line in ann.text.split("\n"))
        await ann.press(*"njjjvjc", *"why @times?", "enter")
        await ann.press(*"njjjjc", *"keep", "ctrl+j", *"this", "enter", "escape")
        await ann.sees("Your comments are kept")
        await ann.enter("/preview")
        await ann.sees("┃ 3-4  why @times?", "send 2")
        await ann.press(*"]c", *"drop it", "ctrl+s")
        _, reply = await log_of(team.ann, lambda found: len(found) == 2)
    assert (reply.reply_to, [each.to for each in reply.deliveries]) == (1, ["bob@acme"])
    assert reply.body.split("\n") == [
        "Review of the change in #1:",
        "- `steps.py:3-4`: why @times?",
        "- `steps.py:52` (removed, by the old numbering): keep",
        "  this",
        "- `zeta.txt`: drop it",
    ]


async def test_someone_elses_patch_is_shown_before_it_is_applied(screen, shared, checkout):
    async with screen(NARROW) as ann:
        await ann.enter("/preview")
        await ann.sees("steps.py 1/2")
        await ann.press("f", "down", "enter")
        await ann.sees("zeta.txt 2/2")
        await ann.press("ctrl+y")
        await ann.sees("Apply #1?", "A zeta.txt +1")
        assert (checkout / "steps.py").read_text() == BEFORE
        await ann.press("ctrl+y")
        await ann.sees("Applied 2 files")
    assert (checkout / "steps.py").read_text() == AFTER


async def test_my_uncommitted_work_goes_with_a_request(team, screen, checkout):
    async with screen() as ann:
        await ann.enter("/withdiff")
        await ann.sees("Nothing here differs")
        edit(checkout)
        await ann.press("enter")
        await ann.sees("changes.patch")
        await ann.enter("@bob review")
        (sent,) = await log_of(team.ann, bool)
    data = await team.ann.run(transfer.download("general", 1, 0, sent.attachments[0]))
    assert decode(data).paths == {b"steps.py", b"zeta.txt"}
