"""Files."""

import asyncio
from pathlib import Path

from party_tui.screen.commands.changes import show_review
from party_tui.screen.dialogs.document import Document, code, markdown, paragraph
from party_tui.screen.dialogs.picker import Choice, Picker
from party_tui.screen.main.composer import UPLOADING
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.table import command
from party_tui.state import attachments
from relay import limits, wording
from relay.actions.changes import PATCH_ENDINGS
from relay.errors import Refusal
from relay.protocol.model import Message
from relay.transport import transfer

_MOST_PREVIEWED = limits.MIB


@command("attach", args="PATH...")
async def attach(ui: MainScreen, typed: str) -> None:
    """Attach files, a glob or a folder to the message that you send next."""
    paths = await asyncio.to_thread(attachments.paths_in, typed)
    transfer.check_count(len(ui.composer.draft.files) + len(paths))
    channel = ui.room.here.name
    for path in paths:
        with ui.progress(f"{UPLOADING} {path.name}") as moved:
            name, data = await asyncio.to_thread(attachments.read, path)
            await ui.store.attach(channel, name, data, moved)
        if path.is_dir():
            ui.show_toast(f"{name} holds the folder, without its hidden files and links.")


@command("detach")
async def detach(ui: MainScreen, typed: str) -> None:
    """Take the files off the message that you send next."""
    ui.store.detach(ui.room.here.name)


async def _download(ui: MainScreen, message: Message) -> tuple[str, bytes] | None:
    ink, files = ui.ink, message.attachments
    choices = [
        Choice(index, [(file.name, ink.plain)], [(wording.size(file.size), ink.muted)])
        for index, file in enumerate(files)
    ]
    index = await ui.ask(Picker("Which file?", choices)) if files[1:] else 0
    if index is None:
        return None
    ui.store.require_relay()
    with ui.progress(f"Downloading {files[index].name}") as moved:
        steps = transfer.download(message.channel, message.seq, index, files[index], moved)
        return files[index].name, await ui.store.client.run(steps)


async def _save(ui: MainScreen, name: str, data: bytes) -> None:
    from platformdirs import user_downloads_path

    # Never the current folder: that is often an agent's workspace, where a stranger's
    # CLAUDE.md or conftest.py would be obeyed.
    path = await asyncio.to_thread(transfer.save, user_downloads_path(), name, data)
    ui.show_toast(f"Saved as {path}")


@command("preview", "o", applies=lambda ui, message: message.attachments, writes=False)
async def preview(ui: MainScreen, message: Message) -> None:
    """Read its attachment. A patch opens for review."""
    if not (file := await _download(ui, message)):
        return
    name, data = file
    if name.lower().endswith(PATCH_ENDINGS):
        from party_tui.state.review import Review
        from runner.changes.change import decode
        from runner.changes.exchange import Fetched

        if change := await asyncio.to_thread(decode, data):
            fetched = Fetched([change], False, [message.sender or ""], [])
            await show_review(ui, Review(ui.store, message, fetched, name))
            return
    if b"\0" in data[:8192]:
        raise Refusal("file", f"{name} is not text. Press s to save it.")
    text = data[:_MOST_PREVIEWED].decode("utf-8-sig", errors="replace")
    language = "".join(filter(str.isalnum, Path(name).suffix))
    blocks = markdown(text, ui.prose) if language == "md" else code(text, language, ui.prose)
    if len(data) > _MOST_PREVIEWED:
        blocks.append(paragraph(("The preview ends here. Save it for the rest.", ui.ink.warn)))
    if await ui.ask(Document(name, blocks, {} if ui.read_only else {"s": "save"}, message)):
        await _save(ui, name, data)


@command("save", "s", applies=lambda ui, message: message.attachments)
async def save(ui: MainScreen, message: Message) -> None:
    """Save its attachment in your downloads folder."""
    if file := await _download(ui, message):
        await _save(ui, *file)
