"""What the relay pushes without being asked."""

from __future__ import annotations

import msgspec
from msgspec import Struct

from relay.protocol.changes import StoredChange
from relay.protocol.frames import snake_case
from relay.protocol.model import (
    Answer,
    Channel,
    Contract,
    Decision,
    Delivery,
    Member,
    Message,
    Wrapup,
)


class Event(Struct, tag_field="type", tag=snake_case):
    pass


class Posted(Event):
    """A new message, to those who follow or observe its channel."""

    message: Message


class DeliveryChanged(Event):
    """To observers, and to whoever waits for that request's answers."""

    delivery: Delivery


class MemberChanged(Event):
    """To observers: a member joined, or its name, role or presence changed. Match it by `id`."""

    channel: str
    member: Member


class MemberLeft(Event):
    """To observers."""

    channel: str
    id: int


class ChannelChanged(Event):
    """To observers: a new channel, new settings, or counts changed by anything but a post."""

    channel: Channel


class ChannelLeft(Event):
    """You are no longer in this channel."""

    channel: str


class DecisionChanged(Event):
    """To observers, and to those who await, with `progress`, a request that it holds up."""

    decision: Decision


class CharterChanged(Event):
    """To observers, who fetch the charter again if they show it."""

    channel: str
    revision: int


class WrapupChanged(Event):
    """To observers."""

    wrapup: Wrapup


class KeysChanged(Event):
    """To a human and their agents, with the new values of these fields of `Welcome`."""

    owner_key: str
    key_paths: dict[str, list[str]]


class Ruled(Event):
    """To a runner: the proof of a grant, or of another rule, that its owner has just set."""

    proof: str


class Contributor(Struct):
    """A member behind a request. Grants to the `subjects` cover it, the nearest first."""

    address: str
    subjects: tuple[str, ...]


class Colleague(Struct):
    """A row of the division table."""

    address: str
    kind: str
    account: str
    role: str = ""


class Job(Event, kw_only=True):
    """To a runner: a delivery claimed for it, with all that its turn may see.

    - `level` is what the chain may do. `own`: only the owner and the owner's agents are in it.
    - `turn` is 1, then 2 once resumed, with the `answers` and `decisions` that it waited for.
    - `continued`: an earlier try at this turn was cut off, and must go on, never start over.
    - `retried`: someone had it start over. `new_session`: its asker wants a fresh model session.
    - `was_steer`: it was sent to steer another turn, which has not said that it took it.
    - `restored`: the relay came from a backup, and cannot know whether this ran since.
    - `callers` wait up the chain. `worker` takes a front's heavy work, under its `contract`.
    - `charter` comes without its division table, whose rows are the `roster`.
    - `mail` was sent to the agent as fyi.
    - `first_seq` is where the turn's view of the log starts.
    - `erased` lists the latest redacted messages. `last_erasure` grows with each redaction of
      one that the turn's tools could have read.
    - `kept`: the rules of the approvals that hold for this turn. Only the owner's turns get any.
    - `mixed`: the thread holds words of someone who is not trusted at this level.
    - `changes` are other agents' in the thread, which its owner and its whole chain may read.
    - `for_another`: its chain was begun by someone other than the owner or the owner's agents.
    - `origin` is everyone in the chain, and `consents` the proofs of its approvals and retries.
    """

    delivery: int
    fence: int
    agent: str
    owner: str
    request: Message
    level: str
    own: bool
    turn: int = 1
    continued: bool = False
    restored: bool = False
    retried: bool = False
    new_session: bool = False
    was_steer: bool = False
    contract: Contract | None = None
    first_seq: int = 1
    erased: list[int] = []
    last_erasure: int = 0
    mixed: bool = False
    kept: list[str] = []
    mail: list[Message] = []
    thread: list[Message] = []
    recent: list[Message] = []
    charter: str = ""
    roster: list[Colleague] = []
    answers: list[Answer] = []
    decisions: list[Decision] = []
    callers: list[str] = []
    origin: list[Contributor] = []
    consents: list[str] = []
    worker: str | None = None
    changes: list[StoredChange] = []
    for_another: bool = False


class Steered(Event):
    """To a runner: give this lease's turn the request of `steer`, and call `report_steer`.

    With `now`, stop its current step first. The same steer may come more than once.
    """

    delivery: int
    fence: int
    steer: Job
    now: bool = False


class StopJob(Event):
    """To a runner: this lease was cancelled or withdrawn."""

    delivery: int
    fence: int


class Replaced(Event):
    """To a runner: another one holds the agent now. Finish what is running, then leave."""

    host: str


AnyEvent = (
    Posted
    | DeliveryChanged
    | MemberChanged
    | MemberLeft
    | ChannelChanged
    | ChannelLeft
    | DecisionChanged
    | CharterChanged
    | WrapupChanged
    | KeysChanged
    | Ruled
    | Job
    | Steered
    | StopJob
    | Replaced
)
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(AnyEvent)


def decode_event(data: msgspec.Raw) -> Event | None:
    """None for an event from a newer relay."""
    try:
        return _decoder.decode(data)
    except msgspec.ValidationError:
        return None
