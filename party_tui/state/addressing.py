"""Whom a draft would reach, worked out as the relay will."""

import re

from party_tui.state.room import Room
from relay import mentions
from relay.errors import Refusal
from relay.protocol.model import Member, Message
from relay.text import fold
from runner.harness.registry import CODING_CLIS

_BEING_TYPED = re.compile(r"(?<![0-9A-Za-z@＠\\/])[@＠]([\w-]*(?:@[\w-]*)?)\Z")


def last_word_in_thread(room: Room) -> Message | None:
    """What a message typed in an open thread answers: someone else's, if there is one."""
    here = room.here
    if not here.thread:
        return None
    said = [m for m in here.thread.messages if m.sender and m.kind != "decision"]
    return next((m for m in reversed(said) if m.sender != room.me), said[-1] if said else None)


def recipients(room: Room, text: str, reply_to: Message | None) -> list[Member]:
    """Raises the relay's own refusal for an unknown or ambiguous name."""
    here = room.here
    if not here.members:
        return []
    for mention in mentions.find(text, here.roster):
        if not mention.addresses and (model := fold(mention.typed)) in CODING_CLIS:
            raise Refusal(
                "mention_not_found", f"{model} is not here yet. /serve {model} starts it."
            )
    named = mentions.recipients(text, here.roster)
    if not named and reply_to and reply_to.from_agent and reply_to.kind != "decision":
        named = [reply_to.sender or ""]
    if not named and room.channel.peer:
        named = [room.channel.peer]
    return [member for each in named if each != room.me and (member := here.member(each))]


def name_being_typed(before_cursor: str) -> str | None:
    match = _BEING_TYPED.search(before_cursor[-80:])
    return match[1] if match else None


def candidates(room: Room, typed: str) -> list[Member]:
    """The members whose name starts with this, those who would wake first."""
    start = fold(typed)
    found = [
        member
        for member in room.here.members.values()
        if member.address != room.me and fold(member.address).startswith(start)
    ]
    return sorted(
        found, key=lambda m: (fold(m.name) != start, not m.wakeable, m.kind != "agent", m.name)
    )


def handle(room: Room, member: Member) -> str:
    """The shortest way to name this member and nobody else."""
    return member.name if len(room.here.roster.matches(member.name)) == 1 else member.address
