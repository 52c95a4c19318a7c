"""Fates, presence and decisions in words, for every face.

Each state has a sign and words as well as a tone, which a face turns into a colour.
"""

import zlib
from dataclasses import dataclass
from datetime import tzinfo

from party_tui.state.addressing import is_mine, owner_of
from party_tui.state.room import Room
from relay import kept, wording
from relay.actions.options import awaits_verdict
from relay.protocol.guards import Grant
from relay.protocol.mailbox import InboxItem
from relay.protocol.model import OPEN_STATES, Decision, Delivery, Member, Message, Wrapup

Part = tuple[str, str]  # text, and its tone

AGENT_COLOURS = 5

_ASKS = {"request": "needs your approval", "tool": "asks for permission"}
_MEANINGS = {
    "once": "allow this request",
    "thread": "allow it for this thread",
    "always": "allow it from now on",
}
_KEEPING = {"thread": "in this thread", "always": "from now on"}
_IN_THE_INBOX = {"message": "mentioned you", "answer": "answered", "decision": "asks you"}
_URGENCY = {
    "blocked": 0,
    "working": 1,
    "paused": 2,
    "idle": 3,
    "listening": 4,
    "active": 4,
    "offline": 5,
}
_FATES = {
    "claimed": ("►", "info"),
    "running": ("►", "info"),
    "waiting_owner": ("■", "warn"),
    "waiting_agents": ("◔", "info"),
    "uncertain": ("?", "warn"),
    "replied": ("✓", "good"),
    "acknowledged": ("✓", "muted"),
    "failed": ("✗", "bad"),
}
_SAME_BREATH = 300


def asks(decision: Decision) -> str:
    return _ASKS.get(decision.kind, "asks you") if decision.yours else "asks its owner"


def meaning(decision: Decision, option: str) -> str:
    """What choosing it would do, where the option's own word does not say."""
    if decision.keeps and option in _KEEPING:
        return f"{_KEEPING[option]}, it may {kept.in_words(decision.keeps)} for your own requests"
    if decision.keeps and option == "allow":
        return "until this turn ends" if kept.hosts_in([decision.keeps]) else "this once"
    return _MEANINGS.get(option, "") if decision.kind == "request" else ""


def granted(grant: Grant) -> str:
    """Whom a grant is for, or what a kept approval allows."""
    return kept.in_words(grant.who.removeprefix(kept.SUBJECT)) if grant.id else grant.who


def grant_terms(grant: Grant) -> str:
    how_long = kept.how_long(grant.channel, grant.thread)
    if grant.id:
        return how_long
    return f"{grant.level}, {how_long}" if grant.thread else grant.level


def inbox_verb(item: InboxItem) -> str:
    return _IN_THE_INBOX.get(item.kind, "for you")


def inbox_title(room: Room, item: InboxItem) -> str:
    return f"{room.short(item.sender) or 'A notice'} {inbox_verb(item)}"


def agent_colour(address: str) -> int:
    """It follows from the name, so it is the same on every screen."""
    return zlib.crc32(address.partition("@")[0].encode()) % AGENT_COLOURS


def by_urgency(member: Member) -> tuple[bool, int, int]:
    """A sort key: agents first, and of those the ones that may need a look."""
    return member.kind != "agent", _URGENCY.get(member.status, 9), member.id


def continues(previous: Message, message: Message) -> bool:
    """Whether it goes under the same heading. A request or a subject has one of its own."""
    if message.sender != previous.sender or message.kind != previous.kind:
        return False
    if message.kind == "decision" or message.subject or message.deliveries:
        return False
    soon = wording.moment(message.ts) - wording.moment(previous.ts) < _SAME_BREATH
    return soon and not (message.reply_to and message.sender)


def is_news(delivery: Delivery, message: Message, me: str) -> bool:
    """That an answer or my own mail was read tells nobody anything."""
    return bool(delivery.wakes or delivery.contract) or (
        message.kind == "message" and delivery.to != me
    )


@dataclass
class Phrases:
    """`zone` is the reader's time zone, if that is not this machine's."""

    room: Room
    now: float
    zone: tzinfo | None = None

    def clock(self, stamp: str) -> str:
        return wording.clock(stamp, self.now, self.zone)

    def is_agent(self, address: str | None) -> bool:
        member = self.room.here.member(address or "")
        return member.kind == "agent" if member else address != self.room.me

    def owner(self, agent: str) -> str:
        return self.room.short(owner_of(self.room, agent)) or "its owner"

    def presence_sign(self, member: Member) -> Part:
        signs = {
            "working": ("►", "info"),
            "idle": ("●", "good"),
            "blocked": ("■", "warn"),
            "paused": ("‖", "warn"),
            "active": ("◐", "muted"),
            "listening": ("◐", "muted" if member.kind == "agent" else "good"),
        }
        return signs.get(member.status, ("○", "muted"))

    def presence(self, member: Member) -> list[Part]:
        words = wording.presence(member, self.now, self.zone)
        return _phrase(self.presence_sign(member)[1], words)

    def if_mentioned(self, member: Member) -> Part:
        """What sending to this member would do."""
        name = self.room.short(member.address)
        if member.kind != "agent":
            return f"notifies {name}", "muted"
        if self.room.channel.paused:
            return f"waits for {name}: the channel is paused", "warn"
        if member.status == "working":
            return f"queues for {name}: working", "info"
        if member.status == "idle" and member.wakeable:
            return f"wakes {name}", "wakes"
        if member.status == "blocked" and not self.is_agent(self.room.me):
            if member.hold == "guard":
                return f"lifts the guard for {name}", "wakes"
            if member.hold == "budget" and is_mine(self.room, member.address):
                # Presence does not tell which budget it is, and that of turns spares the owner.
                return f"wakes {name}, unless its dollars are spent", "warn"
        state = " · ".join(wording.presence(member, self.now, self.zone))
        return f"waits for {name}: {state}", "warn"

    def fate(self, delivery: Delivery) -> list[Part]:
        """Its sign, its state, then the particulars."""
        words = wording.fate(delivery, self.now, self.zone)
        sign, tone = _FATES.get(delivery.state, ("–", "muted"))
        if delivery.state == "queued":
            sign, tone = "○", "warn" if delivery.wakes else "muted"
        elif delivery.reason == "runner_offline":
            sign, tone = _FATES["uncertain"]
        if self.room.waits_for_me(delivery):
            words, tone = ["waiting for you", *words[1:]], "yours"
        elif delivery.state == "running" and not delivery.activity:
            words += self._held_by_approval(delivery)
        if delivery.state == "failed" and delivery.detail:
            words.append(delivery.detail.strip().rpartition("\n")[2])
        return [(f"{sign} ", tone), *_phrase(tone, words)]

    def _held_by_approval(self, delivery: Delivery) -> list[str]:
        """Where its steps stand in for its activity, they do not tell that it has stopped."""
        asked = "tool", delivery.channel, delivery.seq, delivery.to
        for each in self.room.decisions.values():
            if (each.kind, each.channel, each.about, each.sender) == asked:
                return ["waiting for you" if each.yours else "waiting for its owner"]
        return []

    def contract(self, delivery: Delivery) -> list[Part]:
        if not (terms := delivery.contract):
            return []
        parts = []
        if terms.due:
            late = delivery.state in OPEN_STATES and wording.moment(terms.due) < self.now
            due = f"due {self.clock(terms.due)}"
            parts.append((f"overdue, was {due}", "bad") if late else (due, "muted"))
        if terms.verdict:
            tone = "good" if terms.verdict == "accepted" else "warn"
            parts.append((f"verdict: {terms.verdict}", tone))
        elif delivery.state in OPEN_STATES:
            parts.append(("taken on" if terms.accepted else "not yet taken on", "muted"))
        elif awaits_verdict(delivery):
            parts += [("blocker", "bad")] * terms.blocker + [("needs a verdict", "warn")]
        return [("§ contract", "accent"), *(p for part in parts for p in ((" · ", "muted"), part))]

    def wrapup(self, round_: Wrapup) -> list[Part]:
        title = f"⚑ Wrap-up v{round_.version}"
        if round_.state != "open":
            return _phrase("good" if round_.state == "closed" else "muted", [title, round_.state])
        ready = f"{len(round_.ready)} of {len(round_.ready) + len(round_.waiting)} ready"
        waiting = ", ".join(map(self.room.short, round_.waiting[:20]))
        return _phrase("banner", [title, f"not ready: {waiting}", ready])


def _phrase(tone: str, words: list[str]) -> list[Part]:
    return [(words[0], tone), *((f" · {word}", "muted") for word in words[1:])]
