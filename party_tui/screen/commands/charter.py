"""The charter."""

import tempfile
from pathlib import Path

from party_tui.editor import run_editor
from party_tui.screen.dialogs.charter import CharterEditor
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.table import command
from party_tui.state.advice import SCREEN
from party_tui.state.charter import CharterEdit
from relay.errors import Refusal
from relay.protocol.channels import GetCharter, SyncCharter


async def _edit_in_place(ui: MainScreen, editing: CharterEdit, cause: str = "") -> None:
    await ui.ask(CharterEditor(editing, cause))
    if not editing.is_saved:
        ui.show_toast("Not saved. Your edit is kept, and /edit goes on with it.")


async def _begin(ui: MainScreen) -> CharterEdit:
    charter = await ui.call(GetCharter(ui.room.here.name))
    ui.go("charter")
    return CharterEdit(ui.store, charter)


@command("edit", "e", only=("charter",))
async def edit(ui: MainScreen, typed: str) -> None:
    """Edit the charter in place."""
    await _edit_in_place(ui, await _begin(ui))


@command("editor", "E", only=("charter",), label="$EDITOR")
async def edit_outside(ui: MainScreen, typed: str) -> None:
    """Edit the charter in $VISUAL or $EDITOR."""
    editing = await _begin(ui)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "charter.md")
        path.write_text(editing.text, "utf-8")
        with ui.app.suspend():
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
        await _edit_in_place(ui, editing, SCREEN.explain(refusal))


@command("sync")
async def sync(ui: MainScreen, typed: str) -> None:
    """Add the division table to a charter that has none."""
    await ui.call(SyncCharter(ui.room.here.name))
    ui.go("charter")
