"""Whom a draft would reach, worked out as the relay will."""

import re
from functools import partial

from party_tui.state.room import Room
from relay import mentions
from relay.actions import options
from relay.actions.recipients import would_reach
from relay.errors import Refusal, next_step
from relay.protocol.chat import Send
from relay.protocol.model import Delivery, Member, Message
from relay.text import fold
from runner.harness.registry import CODING_CLIS

_RECENT = 200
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
                "mention_not_found", f"{model} is not here yet.", next_step("serve", runner=model)
            )
    post, peer = Send(here.name, text), room.channel.peer
    as_agent = bool((me := here.member(room.me)) and me.kind == "agent")
    named = would_reach(post, here.roster, room.me, reply_to=reply_to, peer=peer, as_agent=as_agent)
    return [member for each in named if (member := here.member(each))]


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


def is_mine(room: Room, address: str) -> bool:
    """Whether it is me or one of my agents."""
    member, me = room.here.member(address), room.here.member(room.me)
    return bool(member and me and member.account == me.account)


def owner_of(room: Room, address: str) -> str:
    """The address of an agent's owner, if the agent is in the open channel."""
    member = room.here.member(address)
    org, _, name = member.account.partition(":") if member else ("", "", "")
    return f"{name}@{org}" if name else ""


def conversation(room: Room) -> Message | None:
    """The answer that the next message goes on from, unless its writer says otherwise.

    That is the newest message, if an agent answered me with it, in a thread that holds only me
    and my agents.
    """
    log = room.here.log
    last = log.messages[-1] if log.messages and not log.more_after else None
    if not (last and last.kind == "answer" and last.from_agent and not last.redacted):
        return None
    asked = log.find(last.reply_to or 0)
    if not (asked and asked.sender == room.me and log.find(last.thread)):
        return None
    thread = [each for each in log.messages if each.thread == last.thread]
    members = {each.sender for each in thread if each.sender}
    members |= {delivery.to for each in thread for delivery in each.deliveries}
    return last if all(is_mine(room, address) for address in members) else None


def known_names(room: Room, text: str) -> list[str]:
    """Whom `text` names, taking unknown @words as text. An ambiguous name is still refused."""
    roster = room.here.roster
    found = (each.typed for each in mentions.find(text, roster) if each.addresses)
    return list(dict.fromkeys(map(roster.resolve, found)))


def names_others(room: Room, text: str) -> bool:
    """Whether it names anyone but me and my agents."""
    found = mentions.find(text, room.here.roster)
    return any(not is_mine(room, address) for each in found for address in each.addresses)


def steerable(room: Room, message: Message) -> list[Delivery]:
    return options.steerable(message, room.me, partial(is_mine, room))


def running_turn(room: Room, text: str, reply_to: Message | None) -> Delivery | None:
    """The turn that `text` could be told to, unless that is unclear.

    It is of the request replied to, else the newest in its thread, else the newest of all.
    """
    named = {to for each in mentions.find(text, room.here.roster) for to in each.addresses}
    recent = reversed(room.here.shown_log.messages[-_RECENT:])
    if reply_to:
        named = named or _answered_by(room, reply_to)
        recent = iter([reply_to, *(each for each in recent if each.thread == reply_to.thread)])
    for message in recent:
        found = [each for each in steerable(room, message) if not named or named == {each.to}]
        if found := [each for each in found if each.steer not in ("waiting", "taken")]:
            return None if found[1:] else found[0]
    return None


def _answered_by(room: Room, message: Message) -> set[str]:
    """A reply to an agent's last word is for that agent, and not for another who was asked too."""
    request = room.find(message.channel, message.reply_to) if message.reply_to else None
    asked = request.deliveries if request else []
    return {each.to for each in asked if each.answer_seq == message.seq}


def asked_again(room: Room, reply_to: Message | None) -> list[str]:
    """Whom a reply to a request is for if it names nobody: those who were asked."""
    if not reply_to or reply_to.kind != "message":
        return []
    asked = options.requests(reply_to) if reply_to.sender == room.me else steerable(room, reply_to)
    return [each.to for each in asked if room.here.member(each.to)]
