"""One recipient's part of a message: mail that is only to be read, or work that is owed.

The two tables share one run of ids, and the wire calls both a delivery.
"""

from __future__ import annotations

from typing import Literal

from relay.store.rows import Row, seq_of, unpack

# Who asked decides which holds apply, so each channel's queue has three lanes.
LANES = BY_OWNER, BY_HUMAN, BY_AGENT = range(3)

MailKind = Literal["mention", "fyi", "answer", "failure", "decision", "decided", "wrapup", "guard"]


class DeliveryRow(Row, kw_only=True):
    message: int
    channel: int
    thread: int
    recipient: int
    asker: int | None
    since: float  # when it entered its state
    state: str = "queued"
    open: bool = True
    reason: str | None = None
    detail: str | None = None
    answer: int | None = None  # a message id
    contract: bool = False
    due: float | None = None
    overdue: bool = False
    accepted: bool = False
    blocker: bool = False
    verdict: str | None = None

    @property
    def seq(self) -> int:
        return seq_of(self.message)

    @property
    def is_owed(self) -> bool:
        """Whether reading it is not enough."""
        return self.contract


class MailRow(DeliveryRow, kw_only=True):
    """Only `relay.server.log.mail` changes its state."""

    table = "mail"
    kind: MailKind
    announced: bool  # false until one of the recipient's waits has returned it


class WorkRow(DeliveryRow, kw_only=True):
    """Only `relay.server.work.transitions` changes its state."""

    table = "work"
    lane: int = BY_OWNER
    digest: bytes | None = None  # equal for duplicates
    agent_worded: bool = False  # `reason` and `detail` are its agent's words, not the relay's

    # Whose it is, and how far they are trusted.
    origin: str = ""
    live_origin: str = ""  # who else has reached the live session that has it
    level: str | None = None
    tier: str | None = None  # the level under the runner's own ceiling

    # Its place in a chain of hand-offs.
    parent: int | None = None
    depth: int = 0
    rounds: int = 0
    reported_in: int | None = None  # the parent's turn that is given its result; 0 is none
    stalled_since: float | None = None  # as its parent has seen it

    # How far it has come.
    attempts: int = 0
    in_attempt: bool = False  # a resumed or continued turn is not a new attempt
    turn: int = 1
    retries: int = 0
    not_before: float = 0
    continued: bool = False
    interrupted: bool = False  # this turn has been cut off once
    restored: bool = False  # from a backup, and not begun since

    # Who has it, or had it last.
    fence: int = 0
    via: str | None = None
    home: str | None = None

    # What it has cost.
    turns: int = 0
    seconds: float | None = None
    tokens: int | None = None
    cost_usd: float | None = None

    # What its turns did to a repository.
    changed_files: int = 0
    added: int = 0
    removed: int = 0
    branch: str | None = None

    # Steering: see `relay.server.work.steers`.
    steers: int | None = None  # the work whose turn it was sent to
    steer_now: bool = False
    steer_state: str | None = None
    steered: bool = False  # some steer was sent to this one
    new_session: bool = False

    @property
    def is_owed(self) -> bool:
        return True

    @property
    def contributors(self) -> set[int]:
        """Everyone whose words may have shaped what its turn says."""
        return unpack(self.origin) | unpack(self.live_origin) | {self.recipient}

    @property
    def has_cause(self) -> bool:
        """Whether `detail` is its agent's account of what went wrong, and not a note."""
        return self.agent_worded and self.state != "acknowledged"

    @property
    def result_authors(self) -> set[int]:
        """Whoever claimed it may have worded its failure. Until then only the relay has spoken."""
        return self.contributors if self.answer or self.fence else set()

    @property
    def was_given_up(self) -> bool:
        """Its runner was silent for too long, and may yet come back."""
        return self.state == "failed" and self.reason == "runner_lost"
