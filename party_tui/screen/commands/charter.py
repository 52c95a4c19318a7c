"""The charter."""

import tempfile
from pathlib import Path

from party_tui.editor import run_editor
from party_tui.screen.desk import Desk
from party_tui.screen.dialogs.charter import CharterEditor
from party_tui.screen.table import command
from party_tui.state.charter import CharterEdit
from relay.errors import Refusal
from relay.protocol.channels import GetCharter, SyncCharter


async def _edit_in_place(desk: Desk, editing: CharterEdit, cause: str = "") -> None:
    await desk.ask(CharterEditor(editing, cause))
    if not editing.is_saved:
        desk.say("Not saved. Your edit is kept, and /edit goes on with it.")


async def _begin(desk: Desk) -> CharterEdit:
    charter = await desk.call(GetCharter(desk.room.here.name))
    desk.go("charter")
    return CharterEdit(desk.session, charter)


@command("edit", "e", only=("charter",))
async def edit(desk: Desk, typed: str) -> None:
    """Edit the charter in place."""
    await _edit_in_place(desk, await _begin(desk))


@command("editor", "E", only=("charter",), label="$EDITOR")
async def edit_outside(desk: Desk, typed: str) -> None:
    """Edit the charter in $VISUAL or $EDITOR."""
    editing = await _begin(desk)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "charter.md")
        path.write_text(editing.text, "utf-8")
        with desk.app.suspend():
            try:
                run_editor(path)
                failure = None
            except Refusal as refusal:
                failure = refusal
        if text := path.read_text("utf-8-sig", errors="replace"):
            editing.keep(text)
    if failure or not text:
        raise failure or Refusal("empty", "The editor left an empty file, so nothing was saved.")
    try:
        await editing.save()
    except Refusal as refusal:
        await _edit_in_place(desk, editing, refusal.message)


@command("sync")
async def sync(desk: Desk, typed: str) -> None:
    """Add the division table to a charter that has none."""
    await desk.call(SyncCharter(desk.room.here.name))
    desk.go("charter")
