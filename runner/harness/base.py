"""What the serve loop hands to a harness, and what it gets back."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import ClassVar, Literal

from msgspec import Struct

from relay import limits

Tier = Literal["read-only", "workspace-write", "full"]
Verdict = Literal["allow", "deny", "not-yet"]

MAX_ANSWER_BYTES = limits.ATTACHMENT


class Options(Struct, frozen=True, kw_only=True):
    """The serve options that shape every turn."""

    runner: str  # "claude", "codex" or "command"
    party_home: Path  # hidden from sandboxed turns, wherever it lies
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


class BadConfig(Exception):
    """Something of the user's cannot be used; the message says why, and what to do."""


def _ignore(_: str) -> None:
    pass


async def _deny(_: str) -> Verdict:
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
    from_owner: bool = False  # only then does it get `--mcp-config` and ~/.codex/AGENTS.md
    attachments: Path | None = None  # a folder the turn may read; make it in `Harness.folder`
    env: Mapping[str, str] = {}  # more variables for a command
    approved: tuple[str, ...] = ()  # calls the owner has allowed, each good once
    on_activity: Callable[[str], None] = _ignore  # one short line: "Bash: pytest"
    on_session: Callable[[str], None] = _ignore  # the id, as soon as it can be resumed
    approve: Callable[[str], Awaitable[Verdict]] = _deny  # gets the exact call; may wait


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
    """`approve` said "not-yet". Resume the session with `call` in `Turn.approved`."""

    call: str


class Failed(Struct, frozen=True):
    reason: str  # "command_failed", "cli_missing", "signed_out", "cli_failed", ...
    detail: str  # the cause and, where there is one, the fix


Ending = Answered | DidNothing | UsageLimit | ProviderError | Parked | Failed


class Outcome(Struct, frozen=True):
    ending: Ending
    session: str | None = None  # None if the turn left nothing to resume
    lost_session: bool = False  # `Turn.session` was gone, and this ran in a fresh one
    usage: Usage = Usage()  # this turn alone
    totals: Usage = Usage()  # keep with `session`, for its next `Turn.totals`


class Harness(ABC):
    """Runs turns, any number at once, though never two in one session."""

    sandboxed: ClassVar[bool]
    is_model: ClassVar[bool]  # it reads a prompt, and has sessions in which a turn can go on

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

    @abstractmethod
    async def close(self) -> None:
        """End the processes kept between turns, and remove `folder`."""
