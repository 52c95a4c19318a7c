"""Between a runner and the relay.

A runner calls `serve` on every connection and is then pushed `job` events. For each it calls
`begin`, `renew` while the turn runs, and `finish`.
"""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

from relay.protocol.changes import Captured
from relay.protocol.frames import Line, Moment, Name, Number, Op, Seconds, Secret, Write
from relay.protocol.model import Decision, Delivery


class Lease(Struct):
    """A turn that was begun by the runner process `instance`, and has not been finished.

    `seconds` is how long it had run when that process was last heard of.
    """

    delivery: int
    fence: int
    instance: str
    seconds: float = 0


class Serving(Struct):
    """`unsettled` lists this home's turns; finish each that no live process is running."""

    lease_seconds: float
    unsettled: list[Lease]


class Serve(Op[Serving]):
    """Hold the calling agent, and be pushed up to `slots` jobs at a time; 0 drains.

    `home` is the lasting id of the runner's journal, `instance` that of this process. Another
    process from the same home is replaced, and one from elsewhere only with `takeover`. With
    `again` (a reconnect) nobody is. Claims that were not begun are offered anew.
    """

    home: Name
    instance: Name
    host: Name
    sandboxed: bool
    slots: Annotated[int, Meta(ge=0, le=64)] = 1
    channels: list[Name] = []
    takeover: bool = False
    again: bool = False


class Begin(Op[None]):
    """Store `running`, and make `token` this lease's job token. Start only after the reply.

    Safe to repeat. Refused as `lease_lost` when the claim is no longer yours.
    """

    delivery: Number
    fence: Number
    token: Secret
    tier: Literal["read-only", "workspace-write", "full"]


class Renew(Op[None]):
    """Extend or regain a lease and say what the turn is doing. `lease_lost` means stop.

    Only the agent's owner is shown `activity`. Others are shown `tool`, which has no arguments.
    A line that the relay must not read goes in `sealed`, under the key that seals steps.
    """

    delivery: Number
    fence: Number
    activity: Line | None = None
    tool: Line | None = None
    sealed: Annotated[bytes, Meta(max_length=2000)] | None = None


class Finish(Op[Delivery]):
    """End a turn. Safe to repeat; an answer is posted even when the lease is gone.

    - `done`: `body` is the final text, and none declines. It parks if it waits on anything.
    - `unstarted`: the turn never began. It is queued again at no cost.
    - `nothing`: it ran and provably did nothing. It is retried, twice at most.
    - `held`: `reason` (as in `hold`) holds the agent's work `until` then. If the turn
      had `acted`, it is then offered as `continued`, and so never starts over.
    - `interrupted`: a model's turn was cut off. It is offered once more, as `continued`.
    - `failed`: with a `reason` and a `detail` that gives the fix.

    `note` is shown under the answer and is never scanned for mentions. `blocker` marks a
    contract as stuck, and `read` lists the job's `mail` that the turn was given. A `change`
    and a worktree's `branch` are kept whatever the outcome. `unheard` lists the approvals that it
    gave up waiting for: it is resumed with their answers, even those that were sent to it.
    """

    delivery: Number
    fence: Number
    outcome: Literal["done", "unstarted", "nothing", "held", "interrupted", "failed"]
    body: str = ""
    note: Line = ""
    files: list[Name] = []
    reason: Name | None = None
    detail: Annotated[str, Meta(max_length=4000)] | None = None
    until: Moment | None = None
    acted: bool = False
    blocker: bool = False
    read: Annotated[list[Number], Meta(max_length=100)] = []
    seconds: Seconds = 0
    tokens: Number = 0
    cost_usd: Annotated[float, Meta(ge=0, le=10**6)] | None = None
    change: Captured | None = None
    branch: Line | None = None
    unheard: list[Number] = []


class KeepChange(Op[None]):
    """A running turn's change so far, for those whom it hands work. A later one replaces it, as
    does `finish`."""

    delivery: Number
    fence: Number
    change: Captured | None = None


class Hold(Write[None]):
    """Hold the calling agent's work `until` then, or with none lift a hold of that reason."""

    reason: Literal["usage_limit", "no_credit", "outage"]
    until: Moment | None = None
    detail: Line | None = None


class AskApproval(Write[Decision]):
    """Ask the owner to allow or deny one tool call of a running turn.

    An answer that `await_decision` did not return before `finish` comes with the next job.
    `summary` says in plain words what follows "wants to". With `keeps`, a rule such as
    `host pypi.org`, the owner may also answer `thread` or `always`. Others see only `tool`.
    """

    delivery: Number
    fence: Number
    tool: Name
    call: str
    summary: Line = ""
    keeps: Line = ""


class WithdrawApproval(Write[None]):
    """The running turn no longer wants the call that decision `seq` is about."""

    delivery: Number
    fence: Number
    seq: Number


class AddWorker(Write[str]):
    """Make `token` a token of the calling agent's `NAME-worker`, and return its address."""

    token: Secret
