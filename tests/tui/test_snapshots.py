"""Each view at one size. `pytest tests/tui/test_snapshots.py --snapshot-update` redraws them."""

import pytest

from party_tui.state.room import EVERYTHING
from tests.tui.seat import MEDIUM, NARROW, WIDE, Seat
from tests.tui.staged import staged_app

SIZES = {"wide": WIDE, "medium": MEDIUM, "narrow": NARROW}
# The keys that lead to a view, and words that it must show.
VIEWS = {
    "chat": ([], "running 12 s"),
    "mention": ([*"@backend and @q"], "▌► qa"),
    "presence": (["alt+p"], "usage limit"),
    "division": (["alt+v"], "acme:ann"),
    "decisions": (["alt+d"], "› Tomorrow"),
    "question": (["ctrl+g"], " 2  Tomorrow"),
    "work": (["alt+w"], "next: /cancel 1"),
    "inbox": (["alt+i"], "The 4.2 notes"),
    "charter": (["alt+h"], "Checkout team"),
    "bakeoff": ([*"/bakeoff", "enter"], "5,200"),
    "search": (["ctrl+f", *"retry"], "#2"),
}
PICTURES = [
    *(("chat", size) for size in SIZES),
    *((view, "medium") for view in ("mention", "question", "work", "charter", "bakeoff")),
    *((view, "narrow") for view in ("presence", "division", "decisions", "inbox", "search")),
]


def showing(keys, words):
    async def run(pilot):
        seat = Seat(pilot)
        await seat.sees("waiting for you", "Wrap-up v2")
        await seat.press(*keys)
        await seat.sees(words)
        # Each round lets a fetch arrive, or a changed height be laid out.
        for _ in range(3):
            seat.ui.flush(EVERYTHING)
            await pilot.pause()

    return run


@pytest.mark.parametrize(("view", "size"), PICTURES)
def test_view(snap_compare, tmp_path, view, size):
    app = staged_app(tmp_path)
    assert snap_compare(app, terminal_size=SIZES[size], run_before=showing(*VIEWS[view]))


def test_light_theme(snap_compare, tmp_path):
    app = staged_app(tmp_path, "light")
    assert snap_compare(app, terminal_size=MEDIUM, run_before=showing(*VIEWS["chat"]))
