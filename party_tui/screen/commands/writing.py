"""Writing."""

from party_tui.screen.main.screen import MainScreen
from party_tui.screen.table import command
from party_tui.state import addressing
from relay.errors import Refusal

_COMPOSER = ("compose",)


@command("send", "enter", only=_COMPOSER, slash=False)
async def send(ui: MainScreen, key: str) -> None:
    """Send the message, or run the command."""
    await ui.composer.submit()


@command("newline", "ctrl+j", "shift+enter", only=_COMPOSER, slash=False, label="new line")
async def newline(ui: MainScreen, key: str) -> None:
    """Start a new line."""
    ui.start_typing("\n")


@command("afresh", "ctrl+n", label="new thread")
async def afresh(ui: MainScreen, typed: str) -> None:
    """Leave the conversation: the next message starts a new thread and a fresh session."""
    ui.go("compose")
    ui.composer.start_afresh(not ui.composer.fresh)


@command("astext", "ctrl+t", only=_COMPOSER, slash=False)
async def send_as_text(ui: MainScreen, key: str) -> None:
    """Send it with its unknown @ words as text. The members that it names still get it."""

    def post(text: str) -> None:
        ui.composer.post(text, literal=True, to=addressing.known_names(ui.room, text))

    await ui.composer.submit(post)


@command("type", "@", "/", slash=False)
async def start_typing(ui: MainScreen, key: str) -> None:
    """Start a mention or a command, from any pane."""
    ui.start_typing(key)


@command("fyi", args="TEXT")
async def fyi(ui: MainScreen, text: str) -> None:
    """Put a message in the inboxes of those it names, waking nobody."""
    ui.composer.post(text, fyi=True)


@command("literal", args="TEXT")
async def literal(ui: MainScreen, text: str) -> None:
    """Send text whose @ words are not mentions."""
    ui.composer.post(text, literal=True)


@command("contract", args="TEXT")
async def contract(ui: MainScreen, text: str) -> None:
    """Send a request that stays open until you give a verdict."""
    ui.composer.post(text, contract=True)


@command("due", args="WHEN TEXT")
async def due(ui: MainScreen, typed: str) -> None:
    """Send a contract that is due in 30m, in 2h, at 17:00 or on a date."""
    from runner.due import parse

    when, at, text = typed.replace("＠", "@", 1).partition("@")
    if not (when.strip() and at):
        raise Refusal("usage", "Give the time, then the request: /due 2h @bob fix the build.")
    ui.composer.post(at + text, contract=True, due=parse(when, ui.store.now()))
