"""Names, fates and presence, in the screen's colours."""

from pathlib import Path

from party_tui.screen.text.ink import Ink
from party_tui.screen.text.lines import Span
from party_tui.state.addressing import is_mine
from party_tui.state.advice import SCREEN
from party_tui.state.phrases import Phrases
from party_tui.state.room import Room
from relay.errors import next_step
from relay.protocol.model import Delivery, Member, Message, Wrapup
from relay.protocol.work import Story
from runner import whereabouts
from runner.harness.registry import CODING_CLIS


class Status:
    def __init__(self, room: Room, ink: Ink, now: float) -> None:
        self.room = room
        self.ink = ink
        self.now = now
        self._phrases = phrases = Phrases(room, now)
        self.clock, self.owner = phrases.clock, phrases.owner

    def name(self, address: str | None, *, agent: bool | None = None) -> Span:
        agent = self._phrases.is_agent(address) if agent is None else agent
        return self.room.short(address), self.ink.name(address or "", agent=agent)

    def author(self, message: Message) -> Span:
        return self.name(message.sender, agent=message.from_agent)

    def presence_sign(self, member: Member) -> Span:
        sign, tone = self._phrases.presence_sign(member)
        return sign, self.ink.tones[tone]

    def presence(self, member: Member) -> list[Span]:
        return self.ink.spans(self._phrases.presence(member))

    def if_mentioned(self, member: Member) -> Span:
        text, tone = self._phrases.if_mentioned(member)
        startable = member.status == "offline" and member.name in CODING_CLIS
        if startable and not self.room.channel.paused and self._belongs_here(member.address):
            name = self.room.short(member.address)
            how = SCREEN.how(next_step("serve", runner=member.name, **member.serve_options))
            text = f"waits for {name}: offline · {how} starts it"
        return text, self.ink.tones[tone]

    def _belongs_here(self, agent: str) -> bool:
        """Whether /serve would bring it back. Any other it would move into this folder."""
        member = self.room.here.member(agent)
        if not (member and member.kind == "agent" and is_mine(self.room, agent)):
            return False
        if not member.folder:
            return True
        try:
            here = whereabouts.describe("", Path.cwd(), None)
        except FileNotFoundError:  # the screen's folder was deleted
            return False
        return (member.machine, member.folder) == (here.machine, here.folder)

    def fate(self, delivery: Delivery) -> list[Span]:
        return self.ink.spans(self._phrases.fate(delivery))

    def next_step(self, story: Story) -> list[Span]:
        if (step := story.next_step) and step["op"] == "decide":
            mine = {(each.channel, each.seq) for each in self.room.to_decide}
            if (story.channel, step.get("seq")) not in mine:
                return [(f"next: {self.owner(story.to)} decides", self.ink.muted)]
        if step and step["op"] == "serve" and not self._belongs_here(story.to):
            return [("next, where it runs: ", self.ink.muted), (story.next or "", self.ink.code)]
        how = SCREEN.how(step) or story.next or ""  # or else a terminal's command
        return [("next: ", self.ink.muted), (how, self.ink.code)]

    def contract(self, delivery: Delivery) -> list[Span]:
        return self.ink.spans(self._phrases.contract(delivery))

    def wrapup(self, round_: Wrapup) -> list[Span]:
        return self.ink.spans(self._phrases.wrapup(round_))
