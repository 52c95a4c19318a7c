"""What a turn says and does on its way. A harness cuts nothing: whoever keeps steps does."""

from typing import Literal

from msgspec import Struct


class Text(Struct, frozen=True):
    """More of what it is saying. Pieces with one id join into one passage."""

    id: str
    text: str


class Lines(Struct, frozen=True):
    """Whole lines of a command's standard error, as it wrote them."""

    data: bytes


class ToolUse(Struct, frozen=True):
    id: str
    tool: str  # "Bash": the only part that others than the owner may see
    subject: str = ""  # the command, path or query
    arguments: str = ""  # all of them, where they say more than the subject
    parent: str | None = None  # the call that started the sub-agent which makes this one


class ToolResult(Struct, frozen=True):
    id: str  # its call's
    output: str
    failed: bool = False


class Todo(Struct, frozen=True):
    text: str
    state: Literal["pending", "in_progress", "completed"]


class TodoList(Struct, frozen=True):
    """The whole list, in place of the last one."""

    items: tuple[Todo, ...]


class SteerTaken(Struct, frozen=True):
    """The model has been given this steer."""

    id: str
    text: str


class Status(Struct, frozen=True):
    """A line that the whole room may see, such as "retrying after a provider error"."""

    text: str


Step = Text | Lines | ToolUse | ToolResult | TodoList | SteerTaken | Status
