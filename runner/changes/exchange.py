"""Changes to and from the room, as actions for any face."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from relay import limits, wording
from relay.actions import Action, call, sending, whoami
from relay.actions import changes as patches
from relay.errors import NextStep, Refusal, next_step
from relay.proofs.keys import Keys
from relay.protocol.changes import StoredChange
from relay.protocol.chat import History, Send, Who
from relay.protocol.mailbox import Inbox, Read
from relay.protocol.model import OPEN_STATES, Counts, Message
from relay.text import one_line
from runner.changes import change
from runner.changes.change import Change

UNCOMMITTED = "changes.patch"
IN_PLACE = "It was made in its owner's folder, so anyone's edits there during the turn are in it."

JOINED_LATE = (
    "Its thread began before you joined. Any change from before then is left out, "
    "unless it was shared since."
)
AFTER_UPGRADE = (
    "Its thread was begun before an upgrade. What was edited by then is in no change: "
    "it lies only in the agent's folder."
)


class Asked(NamedTuple):
    channel: str
    seq: int
    to: str | None = None
    thread: bool = False

    def step(self, op: str, **more: str | int | None) -> NextStep:
        return next_step(op, **self._asdict() | more)


class Fetched(NamedTuple):
    changes: list[Change]
    own: bool  # all are proved to be by the user's own agents, for the user's own requests
    authors: list[str]
    withheld: list[str]  # a sentence for each of the thread's that is not among them
    earlier: Sequence[int] = ()  # the requests whose changes a follow-up's builds on
    unfinished: Sequence[str] = ()  # a sentence for each request that was not seen through
    later: Sequence[int] = ()  # the requests for which its author went on to change more
    requests: Sequence[int] = ()  # those that it is for
    asked: Asked = Asked("", 0)
    all_of_it: Asked = Asked("", 0)  # what its author changed in the thread, and no one else
    shared: Sequence[str] = ()  # a sentence for each that is the copy which its owner posted
    version: str = ""  # differs once a turn has changed more
    handed_on: Sequence[str] = ()  # a sentence for each change that others made at its request

    @property
    def shown(self) -> list[Change]:
        """What the changes come to.

        Those of others are shown just as they are applied: one that claims to undo another
        could otherwise hide lines.
        """
        return [change.joined(self.changes)] if self.own else self.changes

    @property
    def doubts(self) -> list[str]:
        """What the patch may hold beside its authors' work."""
        return [*self.shared, *[IN_PLACE] * any(one.origin.in_place for one in self.changes)]

    @property
    def remarks(self) -> list[str]:
        """What the patch does not hold."""
        omitted = dict.fromkeys(line for one in self.changes for line in left_out(one))
        return [*self.other_changes, *omitted]

    @property
    def other_changes(self) -> list[str]:
        """Those that a reader might take it to hold: the rest of its work, or of its thread."""
        requests = ", ".join(map(str, self.earlier))
        follow_up = f"This is a follow-up. It leaves out what was changed for {requests}."
        later = ", ".join(map(str, self.later))
        revised = [f"It leaves out what its author changed later, for {later}."] if later else []
        older = [AFTER_UPGRADE] * any(one.origin.after_upgrade for one in self.changes)
        before = [follow_up] if requests else self.withheld
        return [*self.unfinished, *before, *revised, *self.handed_on, *older]


def fetch(
    keys: Keys | None,
    channel: str,
    seq: int,
    to: str | None = None,
    *,
    thread: bool = False,
    public: bool = False,
) -> Action[Fetched]:
    """With `public`, only what the whole channel may read."""
    listed: list[StoredChange] = []
    if thread or public:
        fetching = patches.fetch(keys, channel, seq, to, thread=thread, public=public)
        found, withheld = yield from fetching
    else:
        (found, withheld), listed = yield from patches.fetch_with_others(keys, channel, seq, to)
    author, requests = found[0].author, {one.seq for one in found}
    others = sorted({one.seq for one in listed if one.to == author} - requests)
    changes = [change.decode(one.data) for one in found]
    if not any(changes):
        raise Refusal(
            "bad_patch",
            f"What is attached to {seq} is not a patch in git's form. To make one, with no colours "
            "and not in UTF-16: git diff --binary --no-color --output=fix.patch",
        )
    own = all(one.own for one in found) and not withheld
    unfinished = list(dict.fromkeys(filter(None, map(_unfinished, found, changes))))
    pairs = list(zip(found, changes, strict=True))
    # A message may have several patches attached, which are not one piece of work.
    pieces = groupby(pairs, lambda pair: (not own and pair[0].delivery) or object())
    changes = [_as_one(list(piece), own) for _, piece in pieces]
    why = {True: "the relay had no room for it", False: "it is private to that agent's owner"}
    return Fetched(
        changes,
        own,
        list(dict.fromkeys(one_line(one.author) for one in found)),
        [
            f"Left out: the change of {one.to} for {one.seq}, as {why[one.readable]}."
            for one in withheld
        ]
        + [JOINED_LATE] * found[0].joined_late,
        [other for other in others if other < found[0].seq],
        unfinished,
        [other for other in others if other > found[0].seq],
        sorted(requests),
        Asked(channel, seq, to, thread),
        Asked(channel, seq, author if any(one.to != author for one in listed) else to, True),
        [_shared(one.shared) for one in found if one.shared],
        _version(found),
        _handed_on(found, listed),
    )


def _as_one(turns: list[tuple[patches.Patch, Change]], own: bool) -> Change:
    """The user's own are applied turn by turn, and others' a request at a time."""
    whole = change.joined([one for _, one in turns])
    whole = whole if own else whole.without_drafts()
    if stored := turns[0][0].turns:
        first = stored[0]
        whole.work = f"{first.channel} {first.seq} {first.to} {own and first.fence}".encode()
        whole.may_grow = bool(_unfinished(*turns[-1]))
    return whole


def _handed_on(found: list[patches.Patch], listed: list[StoredChange]) -> list[str]:
    held = {(turn.seq, turn.to) for one in found for turn in one.turns}
    others = (one for one in listed if (one.seq, one.to) not in held and held & set(one.entries))
    return [
        f"It leaves out what {agent} changed for {seq}, which was handed on."
        for seq, agent in dict.fromkeys((one.seq, one.to) for one in others)
    ]


def fetch_thread(keys: Keys | None, fetched: Fetched) -> Action[Fetched | None]:
    """All that its author changed in its thread, if that is more, and is to be had."""
    try:
        if fetched.earlier or fetched.later:
            return (yield from fetch(keys, *fetched.all_of_it[:3], thread=True))
    except Refusal as refusal:
        if refusal.is_temporary:
            raise
    return None


def _shared(copy: patches.Shared) -> str:
    return f"This is the copy that {copy.by} shared in message {copy.seq}."


def _version(found: list[patches.Patch]) -> str:
    return hashlib.sha256(b"".join(one.data for one in found)).hexdigest()


def _last_turn(found: list[patches.Patch]) -> int:
    return max((turn.id for one in found for turn in one.turns), default=0)


def _unfinished(one: patches.Patch, decoded: Change) -> str:
    said = []
    if one.shared and 0 < decoded.origin.last_turn < _last_turn([one]):
        newest, by = one.shared.newest, one.shared.by
        way = f"Message {newest} has a newer one." if newest else f"{by} can share it again."
        said.append(
            f"The change for {one.seq} was shared before its agent had finished, so this copy "
            f"may lack later edits. {way}"
        )
    if one.state in OPEN_STATES:
        said.append(f"Request {one.seq} has not ended, so this is only its work so far.")
    if how := {"failed": "failed", "cancelled": "was cancelled"}.get(one.state):
        said.append(f"Request {one.seq} {how}, so its work may be half done.")
    return " ".join(said)


def share(
    keys: Keys | None,
    channel: str,
    seq: int,
    to: str | None,
    shown: str | Callable[[Change], None] | None,
) -> Action[Message]:
    """Post it to its thread as an attachment, which everyone there can read and apply.

    `shown` is the `version` that the owner has seen, and no other is posted. Or it shows them one
    that may hold their own edits, and raises to keep it private. None shares it unseen.
    """
    found, _ = yield from patches.fetch(keys, channel, seq, to)
    if (yield from whoami()).me.kind != "human" or not all(one.yours for one in found):
        raise Refusal("forbidden", "Only the owner of the agent that made a change can share it.")
    whole = change.joined([change.decode(one.data) for one in found]).for_others()
    if not whole:
        raise Refusal("no_change", f"Nothing was shared: the change of {seq} carries no file.")
    if callable(shown) and whole.origin.in_place:
        shown(whole)
        return (yield from share(keys, channel, seq, to, _version(found)))
    if isinstance(shown, str) and shown != _version(found):
        raise Refusal(
            "change_outdated",
            f"Nothing was shared: the change of {seq} is no longer what you were shown. "
            "Look at it again, and then share it.",
        )
    last = found[-1]
    whole.origin.last_turn = _last_turn(found)
    name = patches.shared_name(found[0].seq, last.author)
    text = f"The change of {last.author} for {found[0].seq}: {counted([whole])}"
    waiting = [] if last.own else (yield from _who_waits(channel, found[0].seq))
    post = Send(channel, text, to=waiting, literal=True, fyi=True, reply_to=found[0].seq)
    posted = yield from sending.send(post, [sending.File(name, whole.encode)])
    if not last.own:
        yield from _clear_reminder(posted.channel, found[0].seq)
    return posted


def _who_waits(channel: str, request: int) -> Action[list[str]]:
    """The person who asked for it, if that is someone else who is still there."""
    page = yield from call(History(channel, since=request - 1, limit=1))
    askers = {one.sender for one in page.messages} - {(yield from whoami()).me.address}
    members = yield from call(Who(channel))
    return [one.address for one in members if one.address in askers and one.kind == "human"]


def _clear_reminder(channel: str, request: int) -> Action[None]:
    """The notice that it is private no longer needs its owner."""
    with suppress(Refusal):  # it is shared all the same
        for item in (yield from call(Inbox(channel, limits.LISTED))):
            if (item.kind, item.reply_to) == ("notice", request):
                yield from call(Read(channel, item.seq))


def uncommitted(folder: Path, since: str | None = None) -> tuple[sending.File, list[str]]:
    """The user's work as a file to attach, and what it leaves out. This blocks."""
    from runner.changes import snapshot

    work = snapshot.uncommitted(folder, since)
    if not work.files:
        what = f"differs from {since}" if since else "is uncommitted"
        cause = " ".join(left_out(work)) or f"Nothing in this checkout {what}."
        raise Refusal("no_change", f"There is no change to send. {cause}")
    work = work.for_others()
    return sending.File(UNCOMMITTED, work.encode), left_out(work)


def counted(changes: list[Change]) -> str:
    """As under an answer, the files that are left out are counted too."""
    left = change.count(Change([], one.origin) for one in changes)[0]
    return wording.change(Counts(*change.count(changes))) + f" ({left} left out)" * bool(left)


def as_text(changes: list[Change]) -> Iterator[str]:
    """For a reader, not for git: no binary data, and no character hidden."""
    for file in (file for one in changes for file in one.files):
        yield f"{file.label} ({', '.join([file.status, *file.remarks])})"
        for hunk in file.hunks:
            yield hunk.header
            yield from (line.kind + line.text for line in hunk.lines)


def left_out(one: Change) -> list[str]:
    lines = [f"Left out: {file.name}, as {file.reason}." for file in one.origin.omitted]
    if one.origin.unlisted:
        lines.append(f"Left out: {one.origin.unlisted} more.")
    return [*lines, f"The whole change lies in {one.place}."] if lines and one.place else lines
