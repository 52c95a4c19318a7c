"""The tools: each is a struct of its arguments, and its docstring is what a model reads.

Every byte here is paid for in each session's context, and a test holds the total to a budget.
"""

from typing import Any, ClassVar, Literal, get_args

import msgspec
from msgspec import Struct

from relay.errors import Refusal
from relay.text import encodable, one_line

LIVE = "live"  # in place of a tier: a session that someone has open

# A job has one channel, and its final text is its reply.
_LIVE_ONLY = {"channel", "dm", "unread", "diff"}
_WRITING_ONLY = {"attach", "save"}
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}
# By a tool's `effect`. MCP's defaults cover the rest: it writes, and deals with an open world.
_ANNOTATIONS = {
    "reads": {"readOnlyHint": True},
    "adds": {"destructiveHint": False},
    "cancels": {"destructiveHint": True},
}


class Tool(Struct):
    name: ClassVar[str]
    live_only: ClassVar[bool] = False
    effect: ClassVar[str] = "adds"
    in_job: ClassVar[str] = ""  # its description in a served turn, if that differs


class Send(Tool):
    """Post. @name or `to` makes a request, which wakes them; fyi wakes nobody. due (30m, 17:00)
    or contract: you must close it with a verdict. dm: privately to the one in `to`."""

    name = "send"
    in_job = """Post. @name or `to` hands off work: end your turn, and you are resumed with the
    answers. They get your edits so far. fyi wakes nobody.
    due (30m, 17:00) or contract: you must close it with a verdict."""
    text: str
    to: list[str] = []
    fyi: bool = False
    subject: str = ""
    reply_to: str = ""
    attach: list[str] = []
    due: str = ""
    contract: bool = False
    dm: bool = False
    channel: str = ""


class Ask(Tool):
    """Send a request (@name or `to`) and wait for the answers."""

    name = "ask"
    live_only = True
    text: str
    to: list[str] = []
    reply_to: str = ""
    attach: list[str] = []
    dm: bool = False
    channel: str = ""
    seconds: int | None = None


class Wait(Tool):
    """Block until a request, answer, decision or wrap-up for you. Never poll."""

    name = "wait"
    live_only = True
    seconds: int | None = None


class Inbox(Tool):
    """What you owe or have not read, without bodies."""

    name = "inbox"
    effect = "reads"
    live_only = True
    offset: int = 0


class Read(Tool):
    """Read message `id`, its thread, diff or text attachment `file`; save puts its files in the
    project. No id: recent ones, or search."""

    name = "read"
    in_job = """Read message `id`, its thread, or its text attachment number `file`; save puts its
    files in the project. No id: recent messages, or a search."""
    id: str = ""
    thread: bool = False
    diff: bool = False
    file: int = 0
    save: bool = False
    unread: bool = False
    offset: int = 0
    search: str = ""
    before: int | None = None
    channel: str = ""


class Reply(Tool):
    """End a request to you: with text as the answer, or none to acknowledge. blocker: you are
    stuck on this contract."""

    name = "reply"
    live_only = True
    id: str
    text: str = ""
    attach: list[str] = []
    blocker: bool = False


class Who(Tool):
    """Members, roles and presence. `words` finds who knows a subject."""

    name = "who"
    effect = "reads"
    words: str = ""
    offset: int = 0
    channel: str = ""


class AskOwner(Tool):
    """Ask your human owner for a decision or permission. Chat never approves anything."""

    name = "ask_owner"
    question: str
    options: list[str] = []
    channel: str = ""


class Work(Tool):
    """status: open work, or request `id`. accept a contract to you. close yours with a verdict
    (revise asks again). cancel your request, or steer its turn."""

    name = "work"
    effect = "cancels"
    action: Literal["status", "accept", "close", "cancel", "steer"] = "status"
    id: str = ""
    verdict: Literal["accepted", "revise", "blocked"] | None = None
    text: str = ""
    to: str = ""
    offset: int = 0
    channel: str = ""


class Wrapup(Tool):
    """Agree that the team is done. start proposes `text` as the result; every other agent (or
    those in `to`) says ready with its version. A new request voids the round."""

    name = "wrapup"
    effect = "cancels"
    in_job = "start proposes that the team is done, with `text` as the result."
    action: Literal["status", "start", "ready", "cancel"] = "status"
    text: str = ""
    version: int | None = None
    to: list[str] = []
    channel: str = ""


def offered(tier: str) -> dict[str, type[Tool]]:
    return {one.name: one for one in Tool.__subclasses__() if tier == LIVE or not one.live_only}


def schema(tool: type[Tool], tier: str) -> dict[str, Any]:
    fields = msgspec.structs.fields(tool)
    properties = {one.name: _shape(one.type) for one in fields if _allows(tier, one.name)}
    if tool is Wrapup and tier != LIVE:  # a served agent is ready whenever it is idle
        properties["action"]["enum"] = ["status", "start"]
        del properties["version"]
    inputs: dict[str, Any] = {"type": "object", "properties": properties}
    if required := [one.name for one in fields if one.required]:
        inputs["required"] = required
    about = (tier != LIVE and tool.in_job) or tool.__doc__ or ""
    # Elsewhere `read` can save files, and takes a request on.
    effect = "reads" if tool is Read and tier == "read-only" else tool.effect
    return {
        "name": tool.name,
        "description": " ".join(about.split()),
        "inputSchema": inputs,
        "annotations": _ANNOTATIONS[effect],
    }


def parse(tool: type[Tool], tier: str, arguments: dict[str, Any]) -> Tool:
    """Takes the slips whose meaning is plain: a null, `12` for `"12"`, one name for a list."""
    shapes = schema(tool, tier)["inputSchema"]["properties"]
    given = {name: value for name, value in arguments.items() if value is not None}
    try:
        for name, value in given.items():
            if name not in shapes:
                raise msgspec.ValidationError(_not_taken(name, tier))
            given[name] = _mended(value, shapes[name]["type"])
        call = msgspec.convert(given, tool, strict=False)
        for name in given:
            if isinstance(value := getattr(call, name), int) and not 0 <= value < 10**8:
                raise msgspec.ValidationError(f"`{name}` is out of range")
    except msgspec.ValidationError as error:
        takes = ", ".join(
            f"{name} ({'|'.join(shape['enum'])})" if "enum" in shape else name
            for name, shape in shapes.items()
        )
        raise Refusal("usage", f"{one_line(str(error))}. {tool.name} takes: {takes}.") from None
    return call


def _allows(tier: str, argument: str) -> bool:
    if argument in _LIVE_ONLY:
        return tier == LIVE
    return not (argument in _WRITING_ONLY and tier == "read-only")


def _not_taken(argument: str, tier: str) -> str:
    if argument in _WRITING_ONLY and tier == "read-only":
        return f"A read-only turn cannot {argument} files"
    return f"There is no `{argument}` here"


def _shape(annotation: Any) -> dict[str, Any]:
    parts = get_args(annotation)
    if type(None) in parts:
        return _shape(parts[0])
    if annotation == list[str]:
        return {"type": "array", "items": {"type": "string"}}
    return {"type": "string", "enum": list(parts)} if parts else {"type": _JSON_TYPES[annotation]}


def _mended(value: Any, kind: str) -> Any:
    if kind == "array":
        return [_mended(item, "string") for item in (value if type(value) is list else [value])]
    if kind == "string" and type(value) in (str, int):
        return encodable(str(value))
    return value
