"""What the serve loop hands to a harness, and what it gets back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from relay import limits
from runner.harness.registry import HARNESSES
from runner.harness.steps import Step

if TYPE_CHECKING:
    from runner.harness.steering import Steering

Tier = Literal["read-only", "workspace-write", "full"]
Verdict = Literal["allow", "deny", "not-yet"]

MAX_ANSWER_BYTES = limits.ATTACHMENT


class Options(Struct, frozen=True, kw_only=True):
    """The serve options that shape every turn."""

    runner: str  # a name in the registry
    party_home: Path  # hidden from sandboxed turns, wherever it lies
    served: Path | None = None  # the owner's own folder; a turn's may be a worktree of it
    argv: tuple[str, ...] = ()  # after `--`: the command, or more arguments for the CLI
    access: Tier = "workspace-write"  # the highest tier that `check` has to vouch for
    model: str | None = None
    allow_hosts: tuple[str, ...] = ()
    allow_read: tuple[Path, ...] = ()
    pass_env: tuple[str, ...] = ()  # variables to hand on beyond the allowlist
    mcp_config: Path | None = None
    environ: Mapping[str, str] | None = None  # what the allowlist filters; None is os.environ
    reaper_holds: tuple[int, ...] = ()  # descriptors kept open until every child is gone


class Finding(Struct, frozen=True):
    """One line of a start-up check, or of `party doctor`."""

    subject: str  # "claude", "claude login", "claude sandbox", ...
    state: Literal["ok", "warning", "error"]  # after an error no turn can succeed
    detail: str  # a version, or what is wrong
    fix: str = ""


class Usage(Struct, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None  # None where the CLI reports no cost

    def plus_tokens(self, more: Usage) -> Usage:
        return Usage(self.input_tokens + more.input_tokens, self.output_tokens + more.output_tokens)


class BadConfig(Exception):
    """Something of the user's cannot be used; the message says why, and what to do."""


class ToolCall(Struct, frozen=True):
    """A call that waits for the owner's leave. Equal calls do the same thing."""

    kind: Literal["command", "host", "edit", "search", "mcp", "server", "other"]
    tool: str  # the CLI's name for it, which others than the owner may see
    subject: str  # the exact command, the host, the path, the query, or the MCP server
    outside: bool = False  # nothing would confine it
    arguments: str = ""  # whatever else decides what it does, in a form that stays the same
    folder: Path | None = None  # where a command would run, if that is known
    by_rule: bool = False  # a rule of the owner's says to ask, so no kept approval answers it


class Image(Struct, frozen=True):
    path: Path  # in `Turn.attachments`
    media_type: str  # image/png, image/jpeg, image/gif or image/webp


def _ignore(_: object) -> None:
    pass


async def _deny(_: ToolCall) -> Verdict:
    return "deny"


class Turn(Struct, frozen=True, kw_only=True):
    prompt: str  # a model's prompt, or a command's standard input
    workspace: Path  # absolute
    tier: Tier
    credentials: bytes = b""  # for the file named by PARTY_JOB
    session: str | None = None  # to resume
    fork: bool = False  # go on in a copy of `session`, which stays as it is
    fresh_prompt: str | None = None  # replaces `prompt` if `session` turns out to be gone
    must_resume: bool = False  # if it is gone, fail as "interrupted" instead
    totals: Usage = Usage()  # `Outcome.totals` of this session's last turn
    from_owner: bool = False  # only then does it get the owner's notes, settings and servers
    mixed: bool = False  # its session has read a less trusted member's text: ways out ask
    hosts: tuple[str, ...] = ()  # that the owner has kept, beside `Options.allow_hosts`
    model: str | None = None  # None leaves it to `Options.model`, and then to the CLI
    effort: str | None = None
    images: tuple[Image, ...] = ()  # to show with the prompt
    attachments: Path | None = None  # a folder the turn may read; make it in `Harness.folder`
    env: Mapping[str, str] = {}  # more variables for a command
    steering: Steering | None = None
    on_step: Callable[[Step], None] = _ignore  # must not block
    on_session: Callable[[str], None] = _ignore  # the id, as soon as it can be resumed
    on_model: Callable[[str], None] = _ignore  # which one the CLI says that it uses
    on_warning: Callable[[str], None] = _ignore  # for the owner, however the turn ends
    approve: Callable[[ToolCall], Awaitable[Verdict]] = _deny  # may wait


class Answered(Struct, frozen=True):
    text: str  # empty if it had nothing to say
    refusals: tuple[str, ...] = ()  # what the sandbox stopped, each with the flag that allows it


class DidNothing(Struct, frozen=True):
    """Provably nothing happened, so the turn may be run again."""

    reason: str  # "try_later", "cannot_start"
    detail: str


class UsageLimit(Struct, frozen=True):
    """The provider's limit was hit. If the turn had acted, continue its session."""

    resets_at: float | None  # seconds since the epoch, if the provider said
    detail: str
    acted: bool


class ProviderError(Struct, frozen=True):
    """The provider failed. Unless it had acted, the turn provably did nothing."""

    detail: str
    acted: bool


class Parked(Struct, frozen=True):
    """`approve` said "not-yet". The session is resumed once the owner has answered."""

    call: ToolCall


class Refused(Struct, frozen=True):
    """The provider will not answer this, as a matter of policy. Other requests may pass."""

    detail: str


class NoCredit(Struct, frozen=True):
    """The account has run out, and no wait refills it."""

    detail: str
    acted: bool


class CutOff(Struct, frozen=True):
    """Something else ended the CLI, as a shutdown of the machine or a lack of memory does."""

    detail: str
    acted: bool = True  # for all that is known


class SpoiledSession(Struct, frozen=True):
    """The provider rejects something that the session now holds, and would do so again."""

    detail: str
    acted: bool


class Failed(Struct, frozen=True):
    reason: str  # "command_failed", "cli_missing", "signed_out", "cli_failed", ...
    detail: str  # the cause and, where there is one, the fix


Interruption = UsageLimit | ProviderError | NoCredit | CutOff  # the turn goes on afterwards
Ending = Answered | DidNothing | Interruption | Parked | Refused | SpoiledSession | Failed


class Outcome(Struct, frozen=True):
    ending: Ending
    session: str | None = None  # None if the turn left nothing to resume
    lost_session: bool = False  # `Turn.session` was gone, and this ran in a fresh one
    compacted: bool = False  # the CLI summarised the session, which forgets its briefing
    usage: Usage = Usage()  # this turn alone
    totals: Usage = Usage()  # keep with `session`, for its next `Turn.totals`


class Harness(ABC):
    """Runs turns, any number at once, though never two in one session."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.spec = HARNESSES[options.runner]

    @property
    @abstractmethod
    def folder(self) -> Path:
        """A private folder for a turn's files. It is removed even if the runner is killed."""

    @abstractmethod
    async def check(self) -> list[Finding]:
        """Look at the program, its login and the sandbox. Call it before the first turn."""

    @abstractmethod
    async def run(self, turn: Turn) -> Outcome:
        """Run one turn. Cancelling the task ends the turn's processes before it returns."""

    def has_heard(self, session: str, words: str) -> bool:
        """Whether a model that goes on in this session has been told these words."""
        return False

    async def release(self, session: str) -> None:  # noqa: B027
        """End any process that is kept for this session, so that another can open it."""

    @abstractmethod
    async def close(self) -> None:
        """End the processes kept between turns, and remove `folder`."""
