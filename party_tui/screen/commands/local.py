"""This machine."""

import json
from functools import partial
from urllib.parse import urlsplit

from rich.style import Style
from textual.strip import Strip

from party_tui.screen.dialogs.document import Document, literal, paragraph
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.table import command
from party_tui.screen.text.lines import row
from party_tui.screen.widgets.rows import Block
from relay.errors import Refusal

_FOR_A_CAMERA = Style(color="#000000", bgcolor="#ffffff")


@command("worktrees", args="[prune]")
async def worktrees(ui: MainScreen, typed: str) -> None:
    """List your agents' worktrees here, or remove those that hold nothing."""
    if typed not in ("", "list", "prune"):
        raise Refusal("usage", "Say /worktrees or /worktrees prune.")
    printed = await ui.machine.party("worktree", typed or "list")
    if await ui.ask(Document("Worktrees", literal(printed, ui.ink.plain), {"P": "prune"})):
        await worktrees(ui, "prune")


@command("web", args="[watch|devices|forget ID|FLAGS]")
async def web(ui: MainScreen, typed: str) -> None:
    """Pair a browser or a phone, serving the page if nothing does; list them, or sign one out."""
    match words := typed.split():
        case _ if typed in ("", "pair", "watch") or typed.startswith("--"):
            await _pair(ui, words if typed.startswith("--") else [], watch=typed == "watch")
        case ["devices"]:
            printed = await ui.machine.party("web", "devices")
            await ui.ask(Document("Paired browsers", literal(printed, ui.ink.plain)))
        case ["forget", device]:
            ui.show_toast(await ui.machine.party("web", "forget", "--", device))
        case _:
            raise Refusal("usage", "Say /web, /web watch, /web devices or /web forget ID.")


async def _pair(ui: MainScreen, flags: list[str], *, watch: bool, note: str = "") -> None:
    options = "--json", f"--as={ui.machine.identity.key}", *["--watch"] * watch
    with ui.progress("Starting the page"):
        await ui.machine.serve_page(flags)
        offer = json.loads(await ui.machine.party("web", "pair", *options))
    if await _show_offer(ui, offer, note):
        note = "The browser warns of the certificate. Accept only on a network you trust."
        everywhere = f"0.0.0.0:{urlsplit(offer['url']).port}"
        await _pair(ui, ["--listen", everywhere], watch=watch, note=note)


async def _show_offer(ui: MainScreen, offer: dict[str, str], note: str) -> bool:
    """Whether the user wants the page opened to the network."""
    from party_tui.markup import qr

    def picture(line: str, width: int) -> list[Strip]:
        return [row([(line, _FOR_A_CAMERA)], width)]

    ink, until = ui.ink, ui.status.clock(offer["expires"])
    keys, reach = {}, offer["reach"] or note
    if offer["reach"] and ui.machine.serves_page:
        keys, reach = (
            {"W": "open to your Wi-Fi"},
            "Only this machine can open it. For a phone, press W.",
        )
    blocks: list[Block] = [
        *([paragraph((reach, ink.warn))] if reach else []),
        *(partial(picture, line) for line in qr.lines(offer["pair"])),
        paragraph((offer["pair"], ink.code), (f" works once, until {until}.", ink.plain)),
        *([paragraph((offer["warning"], ink.warn))] if offer["warning"] else []),
    ]
    ui.terminal.copy(offer["pair"])
    title = f"Scan this, or type the code {offer['code']}"
    return bool(await ui.ask(Document(title, blocks, keys)))
