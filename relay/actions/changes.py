"""Fetching the patches of a request, an answer or a thread."""

from __future__ import annotations

import hashlib
import re
import zlib
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from relay import limits
from relay.actions import Action, call, call_both, whoami
from relay.errors import Refusal, next_step
from relay.proofs import sealing
from relay.proofs.keys import Keys
from relay.protocol.changes import DownloadChange, ListChanges, StoredChange
from relay.protocol.chat import History
from relay.protocol.model import Message
from relay.transport import pacing, transfer

PATCH_ENDINGS = (".patch", ".diff")


class Shared(NamedTuple):
    """The message in which an owner posted a change."""

    seq: int
    by: str
    newest: int = 0  # if they have shared it again since


class Patch(NamedTuple):
    """`data` is what `git apply` takes. `seq` is the request, or the message that it is on."""

    data: bytes
    seq: int
    author: str
    yours: bool = False  # it is a turn's, and the agent is the reader's own
    own: bool = False  # the owner key proves that, and that it was for the reader's own request
    turns: Sequence[StoredChange] = ()  # the one that it is, or all that it should be a copy of
    shared: Shared | None = None  # it is the copy in that message
    joined_late: bool = False  # its thread may have earlier ones, of which the reader is not told

    @property
    def state(self) -> str:
        """Of the delivery that it was made for."""
        return self.turns[-1].state if self.turns else ""

    @property
    def delivery(self) -> int:
        """0 for an attachment, which is not a turn's."""
        return self.turns[0].delivery if self.turns and not self.shared else 0


class Patches(NamedTuple):
    found: list[Patch]
    withheld: list[StoredChange]  # of a thread: those that the reader cannot have


def fetch(
    keys: Keys | None,
    channel: str,
    seq: int,
    to: str | None = None,
    *,
    thread: bool = False,
    public: bool = False,
) -> Action[Patches]:
    """A turn's, oldest first. A message that led to no change gives the patches attached to it.

    For a change that is private, it gives the copy that the owner has shared. With `public`
    it takes every turn's change as private, even from its owner.
    """
    stored = yield from call(ListChanges(channel, seq, to, thread))
    if public:
        stored = [replace(one, readable=False, size=None) for one in stored]
    return (yield from _fetch_listed(keys, channel, seq, stored, thread=thread))


def fetch_with_others(
    keys: Keys | None, channel: str, seq: int, to: str | None = None
) -> Action[tuple[Patches, list[StoredChange]]]:
    """A turn's, and the list of all that its thread has."""
    stored, others = yield from call_both(
        ListChanges(channel, seq, to), ListChanges(channel, seq, thread=True)
    )
    return (yield from _fetch_listed(keys, channel, seq, stored, thread=False)), others


def _fetch_listed(
    keys: Keys | None, channel: str, seq: int, stored: list[StoredChange], *, thread: bool
) -> Action[Patches]:
    if not stored:
        return Patches((yield from _attached(channel, seq)), [])
    if thread and len({one.to for one in stored}) > 1:
        stored = _without_rivals(stored, seq, (yield from call(ListChanges(channel, seq))))
    entries = list(dict.fromkeys(entry for one in stored for entry in one.entries))
    first = dict(reversed(entries))
    # They are alternatives, and one patch of them all would be none of them.
    for request, rival in entries:
        if rival != first[request]:
            *others, last = (agent for asked, agent in entries if asked == request)
            makers = [one.to for one in stored if (request, rival) in one.entries]
            pick = rival if rival in makers else makers[0]
            raise Refusal(
                "ambiguous",
                f"{', '.join(others)} and {last} each made a change for {request}.",
                next_step("pick_change", channel=channel, seq=seq, to=pick),
            )
    found: list[Patch] = []
    if thread and stored[0].joined_late:
        found += yield from _copies_from_before_joining(stored)
    withheld: list[StoredChange] = []
    for _, group in groupby(stored, lambda one: thread and one.delivery):
        turns = list(group)
        if not all(one.readable for one in turns) and (copy := (yield from _shared_copy(turns))):
            found += [copy] * (copy not in found)
            continue
        withheld += [one for one in turns if one.size is None]
        if withheld and not thread:
            break
        for one in turns:
            if one.size is not None:
                found.append((yield from download(keys, one)))
    if not found:
        raise _why_withheld(withheld[0])
    found[0] = found[0]._replace(joined_late=stored[0].joined_late)
    return Patches(found, withheld)


def download(keys: Keys | None, change: StoredChange) -> Action[Patch]:
    size = change.size or 0
    transfer.check_size("That change", size)
    piece = partial(DownloadChange, change.channel, change.id)
    data, own = b"".join((yield from pacing.in_pieces(size, piece))), False
    if hashlib.sha256(data).hexdigest() != change.sha256:
        raise Refusal("checksum", "The change arrived damaged. Try again.")
    if change.sealed:
        place = context(change.channel, change.seq, change.delivery, change.fence)
        data, own = sealing.open_change(keys, data, place)
    data = _unpack(data)
    return Patch(data, change.seq, change.to, change.yours, own, [change])


def shared_name(seq: int, agent: str) -> str:
    return f"change-{seq}-{agent.partition('@')[0]}.patch"


def context(channel: str, seq: int, delivery: int, fence: int) -> str:
    """Where a sealed change belongs."""
    return f"{channel}/{seq}/{delivery}/{fence}"


def pack(patch: bytes) -> bytes:
    return zlib.compress(patch, 3)


def _unpack(packed: bytes) -> bytes:
    unpacker = zlib.decompressobj()
    try:
        data = unpacker.decompress(packed, 2 * limits.ATTACHMENT)
    except zlib.error:
        data = b""
    if not unpacker.eof:
        raise Refusal("bad_patch", "That change is damaged, or far too large. Ask for it again.")
    return data


def _without_rivals(
    thread: list[StoredChange], seq: int, named: list[StoredChange]
) -> list[StoredChange]:
    """To name one agent's answer is to pick it over the others who had the same request."""
    entries = {entry for one in thread for entry in one.entries}
    picked = {agent for one in named for _, agent in one.entries}
    requests = {request for request, agent in entries if agent in picked} - {seq}
    rivals = {agent for request, agent in entries if request in requests} - picked
    return [one for one in thread if rivals.isdisjoint(agent for _, agent in one.entries)]


def _attached(channel: str, seq: int) -> Action[list[Patch]]:
    page = yield from call(History(channel, since=seq - 1, limit=1))
    found = []
    for message in (one for one in page.messages if one.seq == seq):
        if not _is_own_request(message, (yield from whoami()).me.address):
            for index, file in enumerate(message.attachments):
                if file.name.lower().endswith(PATCH_ENDINGS):
                    data = yield from transfer.download(channel, seq, index, file)
                    if turns := (yield from _copied_turns(message, file.name)):
                        newer = [one.seq for one, _ in (yield from _copies(turns)) if one.seq > seq]
                        found.append(_copy(data, message, turns, max(newer, default=0)))
                    else:
                        found.append(Patch(data, seq, message.sender or ""))
    if not found:
        yield from call(ListChanges(channel, seq, required=True))
        raise Refusal("no_change", f"The change of message {seq} has just arrived. Try again.")
    return found


def _copied_turns(message: Message, name: str) -> Action[list[StoredChange]]:
    """Those of the change, if the file is a copy that its owner shared."""
    if not (message.reply_to and name.startswith(f"change-{message.reply_to}-")):
        return []
    try:
        turns = yield from call(ListChanges(message.channel, message.reply_to))
    except Refusal as refusal:
        if refusal.is_temporary:
            raise
        return []  # the request is from before the reader joined
    copy = message.sender, name
    return [one for one in turns if (one.owner, shared_name(one.seq, one.to)) == copy]


def _copy(data: bytes, message: Message, turns: list[StoredChange], newest: int = 0) -> Patch:
    first, last = turns[0], turns[-1]
    shared = Shared(message.seq, last.owner, newest)
    return Patch(data, first.seq, last.to, turns=turns, shared=shared)


def _is_own_request(message: Message, me: str) -> bool:
    """Whoever sent a patch with a request must not take it for the agent's work."""
    return message.sender == me and any(one.wakes for one in message.deliveries)


def _shared_copy(turns: list[StoredChange]) -> Action[Patch | None]:
    for message, index in (yield from _copies(turns)):
        file = message.attachments[index]
        data = yield from transfer.download(message.channel, message.seq, index, file)
        return _copy(data, message, turns)
    return None


def _copies(turns: list[StoredChange]) -> Action[list[tuple[Message, int]]]:
    """Newest first. Anyone can attach a file of that name, so only the owner's counts."""
    first, last = turns[0], turns[-1]
    wanted = last.owner, shared_name(first.seq, last.to)
    return [
        (message, index)
        for message in (yield from _with_files(first.channel, first.seq, first.seq))
        for index, file in enumerate(message.attachments)
        if (message.sender, file.name) == wanted
    ]


def _copies_from_before_joining(stored: list[StoredChange]) -> Action[list[Patch]]:
    """The newest for each earlier request to these agents, oldest request first."""
    first, found = stored[0], {}
    for message in (yield from _with_files(first.channel, first.seq, 0)):
        for index, file in enumerate(message.attachments):
            named = re.match(r"change-([0-9]{1,12})-", file.name)
            seq = int(named[1]) if named else first.seq
            for owner, agent in {(one.owner, one.to) for one in stored if seq < first.seq}:
                is_copy = (message.sender, file.name) == (owner, shared_name(seq, agent))
                if is_copy and (seq, agent) not in found:
                    data = yield from transfer.download(first.channel, message.seq, index, file)
                    found[seq, agent] = Patch(data, seq, agent, shared=Shared(message.seq, owner))
    return [found[key] for key in sorted(found)]


def _with_files(channel: str, thread: int, since: int) -> Action[list[Message]]:
    """The thread's messages that have attachments, newest first, at least back to `since`."""
    found: list[Message] = []
    before = None
    while True:
        page = yield from call(History(channel, before=before, thread=thread))
        found += [message for message in reversed(page.messages) if message.attachments]
        if not page.more or (before := page.cursor) <= since:
            return found


def _why_withheld(change: StoredChange) -> Refusal:
    if change.readable:
        return Refusal(
            "not_stored",
            f"The relay had no room for that change. It lies in the workspace of {change.to}.",
            next_step("relay_quota"),
        )
    share = next_step("share_change", channel=change.channel, seq=change.seq, to=change.to)
    return Refusal("forbidden", f"That change is private to the owner of {change.to}.", share)
