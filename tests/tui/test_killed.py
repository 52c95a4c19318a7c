"""What is typed in a dialog outlasts a screen that gets no chance to close."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from relay.protocol.decisions import AskOwner
from runner import files
from tests.support import PATIENCE
from tests.tui.test_review import checkout, patch, shared  # noqa: F401
from tests.tui.test_turns import turn  # noqa: F401

TYPED = "half a thought"


@pytest.fixture
def killed(screen, monkeypatch):
    """A screen of which only the draft is left that it wrote while it was open."""

    @asynccontextmanager
    async def opened():
        loop, written, write = asyncio.get_running_loop(), asyncio.Queue(), files.replace

        def spy(path, data):
            write(path, data)
            if TYPED.encode() in data:
                loop.call_soon_threadsafe(written.put_nowait, (path, data))

        monkeypatch.setattr(files, "replace", spy)
        async with screen() as ann:
            yield ann
            path, data = await asyncio.wait_for(written.get(), PATIENCE)
        for draft in path.parent.glob("draft-*"):
            draft.unlink()
        path.write_bytes(data)

    return opened


@pytest.mark.usefixtures("shared")
async def test_a_comment(screen, killed):
    async with killed() as ann:
        await ann.enter("/preview")
        await ann.sees("2 files +2 −2", "Esc close")
        await ann.press("c", *TYPED)
    async with screen() as ann:
        await ann.enter("/preview")
        await ann.sees(TYPED, "send 1")


@pytest.mark.usefixtures("turn")
async def test_a_steer(screen, killed):
    async with killed() as ann:
        await ann.enter("/log")
        await ann.sees("s steer")
        await ann.press("s", *TYPED)
    async with screen() as ann:
        await ann.enter("/log")
        await ann.sees(TYPED, "tell it")
        await ann.press("enter")
        await ann.sees("not taken yet")
    async with screen() as ann:
        await ann.enter("/log 1")
        await ann.sees("s steer", gone=["tell it"])


async def test_an_answer(team, screen, killed):
    await team.bob.call(AskOwner("general", "Where?"))
    async with killed() as ann:
        await ann.press("ctrl+g")
        await ann.sees("Your answer")
        await ann.press(*TYPED)
    async with screen() as ann:
        await ann.press("ctrl+g")
        await ann.sees(TYPED)
