"""What a pane, a dialog or the composer may ask of the main screen that holds it."""

from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

from party_tui.screen.table import Command
from party_tui.screen.terminal.escapes import Terminal
from party_tui.screen.text.ink import Ink
from party_tui.screen.text.lines import Span
from party_tui.screen.text.prose import Prose
from party_tui.screen.text.status import Status
from party_tui.state.room import Room, Topic
from party_tui.state.store import RoomStore
from relay.protocol.frames import Op

R = TypeVar("R")


class Host(Protocol):
    """`active` is the name of the pane that has the keys, or "compose"."""

    store: RoomStore
    room: Room
    terminal: Terminal
    ink: Ink
    read_only: bool
    active: str
    toast: Span | None
    in_progress: dict[str, float | None]

    @property
    def prose(self) -> Prose: ...

    @property
    def status(self) -> Status: ...

    # Drawing

    def changed(self, topics: Topic) -> None: ...

    def flush(self, topics: Topic) -> None: ...

    def later(
        self, name: str, delay: float, call: Callable[[], object], *, postpone: bool = False
    ) -> None: ...

    def show_toast(self, text: str) -> None: ...

    def hint(self, name: str) -> list[Span]: ...

    # Going places

    def go(self, name: str) -> None: ...

    def open_channel(self, name: str) -> None: ...

    async def show_message(self, channel: str, seq: int) -> None: ...

    def follow_chat(self) -> None: ...

    def chat_painted(self) -> None: ...

    def start_typing(self, text: str) -> None: ...

    def close_dialog(self, dialog: object) -> None: ...

    # Acting

    def call(self, op: Op[R]) -> Coroutine[Any, Any, R]: ...

    def run(self, name: str, argument: str = "") -> None: ...

    async def perform(self, command: Command, typed: str) -> None: ...

    def spawn(self, work: Coroutine[Any, Any, object]) -> None: ...
