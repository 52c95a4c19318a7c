"""Names, fates and presence. Each state has a sign and words as well as a colour."""

import re
from dataclasses import dataclass

from rich.style import Style

from party_tui.screen.text.advice import on_screen
from party_tui.screen.text.ink import BOLD, Ink
from party_tui.screen.text.lines import Span, joined
from party_tui.state.addressing import owner_of
from party_tui.state.room import Room
from relay import wording
from relay.actions.options import awaits_verdict
from relay.protocol.model import OPEN_STATES, Decision, Delivery, Member, Message, Wrapup
from relay.protocol.work import Story
from runner.harness.registry import CODING_CLIS

_ASKS = {"request": "needs your approval", "tool": "wants to run a tool"}
# Counting these would have an idle screen write every second.
_SECONDS_OFFLINE = re.compile(r"^offline for [\d.]+ s$")


def asks(decision: Decision) -> str:
    return _ASKS.get(decision.kind, "asks you") if decision.yours else "asks its owner"


@dataclass
class Status:
    room: Room
    ink: Ink
    now: float

    def name(self, address: str | None, *, agent: bool | None = None) -> Span:
        if agent is None:
            member = self.room.here.member(address or "")
            agent = member.kind == "agent" if member else address != self.room.me
        return self.room.short(address), self.ink.name(address or "", agent=agent)

    def author(self, message: Message) -> Span:
        return self.name(message.sender, agent=message.from_agent)

    def clock(self, stamp: str) -> str:
        return wording.clock(stamp, self.now)

    def presence_sign(self, member: Member) -> Span:
        ink = self.ink
        signs = {
            "working": ("►", ink.info),
            "idle": ("●", ink.good),
            "blocked": ("■", ink.warn),
            "paused": ("‖", ink.warn),
            "listening": ("◐", ink.muted if member.kind == "agent" else ink.good),
        }
        return signs.get(member.status, ("○", ink.muted))

    def presence(self, member: Member) -> list[Span]:
        return self._phrase(self.presence_sign(member)[1], wording.presence(member, self.now))

    def if_mentioned(self, member: Member) -> Span:
        """What sending to this member would do."""
        ink, name = self.ink, self.room.short(member.address)
        if member.kind != "agent":
            return f"notifies {name}", ink.muted
        if self.room.channel.paused:
            return f"waits for {name}: the channel is paused", ink.warn
        if member.status == "working":
            return f"queues for {name}: working", ink.info
        if member.status == "idle" and member.wakeable:
            return f"wakes {name}", ink.good + BOLD
        state = " · ".join(wording.presence(member, self.now))
        if member.status == "offline" and member.name in CODING_CLIS:
            state = f"offline · /serve {member.name} starts it"
        return f"waits for {name}: {state}", ink.warn

    def fate(self, delivery: Delivery) -> list[Span]:
        ink, words = self.ink, wording.fate(delivery, self.now)
        sign, style = {
            "queued": ("○", ink.warn if delivery.wakes else ink.muted),
            "claimed": ("►", ink.info),
            "running": ("►", ink.info),
            "waiting_owner": ("■", ink.warn),
            "waiting_agents": ("◔", ink.info),
            "uncertain": ("?", ink.warn),
            "replied": ("✓", ink.good),
            "acknowledged": ("✓", ink.muted),
            "failed": ("✗", ink.bad),
        }.get(delivery.state, ("–", ink.muted))
        if self.room.waits_for_me(delivery):
            words, style = ["waiting for you"], ink.warn + BOLD
        if delivery.state == "failed" and delivery.detail:
            words.append(delivery.detail.strip().rpartition("\n")[2])
        return [(f"{sign} ", style), *self._phrase(style, words)]

    def owner(self, agent: str) -> str:
        return self.room.short(owner_of(self.room, agent)) or "its owner"

    def next_step(self, story: Story) -> list[Span]:
        if (step := story.next_step) and step["op"] == "decide":
            mine = {(each.channel, each.seq) for each in self.room.to_decide}
            if (story.channel, step.get("seq")) not in mine:
                return [(f"next: {self.owner(story.to)} decides", self.ink.muted)]
        return [("next: ", self.ink.muted), (on_screen(story.next or ""), self.ink.code)]

    def contract(self, delivery: Delivery) -> list[Span]:
        ink, terms = self.ink, delivery.contract
        if not terms:
            return []
        parts = [("§ contract", ink.accent)]
        if terms.due:
            late = delivery.state in OPEN_STATES and wording.moment(terms.due) < self.now
            due = f"due {self.clock(terms.due)}"
            parts.append((f"overdue, was {due}", ink.bad) if late else (due, ink.muted))
        if terms.verdict:
            style = ink.good if terms.verdict == "accepted" else ink.warn
            parts.append((f"verdict: {terms.verdict}", style))
        elif delivery.state in OPEN_STATES:
            parts.append(("taken on" if terms.accepted else "not yet taken on", ink.muted))
        elif awaits_verdict(delivery):
            parts += [("blocker" if terms.blocker else "", ink.bad), ("needs a verdict", ink.warn)]
        return joined(parts, (" · ", ink.muted))

    def wrapup(self, round_: Wrapup) -> list[Span]:
        ink, title = self.ink, f"⚑ Wrap-up v{round_.version}"
        if round_.state != "open":
            return self._phrase(
                ink.good if round_.state == "closed" else ink.muted, [title, round_.state]
            )
        ready = f"{len(round_.ready)} of {len(round_.ready) + len(round_.waiting)} ready"
        waiting = ", ".join(map(self.room.short, round_.waiting[:20]))
        return self._phrase(ink.accent + BOLD, [title, f"not ready: {waiting}", ready])

    def _phrase(self, style: Style, words: list[str]) -> list[Span]:
        words = [_SECONDS_OFFLINE.sub("offline just now", word) for word in words]
        return [(words[0], style), *((f" · {word}", self.ink.muted) for word in words[1:])]
