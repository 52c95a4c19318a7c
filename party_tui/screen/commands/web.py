"""In a browser."""

import shlex

from textual.strip import Strip

from party_tui.markup import qr
from party_tui.screen.dialogs.document import Document, paragraph
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.table import command
from party_tui.screen.text.lines import row
from relay.errors import Refusal
from relay.transport import links


@command("web", args="[FLAGS]")
async def web(ui: MainScreen, typed: str) -> None:
    """Show a QR code that signs a phone in, and serve the page if nothing does."""
    try:
        flags = shlex.split(typed)
    except ValueError:
        raise Refusal("usage", "A quotation mark is not closed.") from None
    with ui.progress("Starting the page"):
        offer = await ui.machine.pair_browser(flags)
    ink, lines = ui.ink, qr.lines(offer.pair)
    ui.terminal.copy(offer.pair)

    def square(width: int) -> list[Strip]:
        return [row([(line, ink.qr)], width) for line in lines if len(line) <= width]

    until = f" works once, until {ui.status.clock(offer.expires)}, and is on your clipboard."
    blocks = [square, paragraph((offer.pair, ink.code), (until, ink.plain))]
    if links.parse(offer.url).is_local:
        reach = "Only this machine can open it. For a phone, give /web a --url: see docs/web.md."
        blocks.append(paragraph((reach, ink.warn)))
    if offer.warning:
        blocks.append(paragraph((offer.warning, ink.warn)))
    await ui.ask(Document(f"Scan this, or type the code {offer.code}", blocks))
