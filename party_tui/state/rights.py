"""What the relay would let me do, so that no face offers what would only be refused.

Where the open channel does not tell, it is offered, and the relay decides.
"""

from party_tui.state.addressing import is_mine
from party_tui.state.room import Room
from relay.actions import options
from relay.protocol.model import Delivery, Member, Message


def _may_be_mine(room: Room, address: str | None) -> bool:
    return bool(address and (is_mine(room, address) or not room.here.member(address)))


def _controls(room: Room, delivery: Delivery) -> bool:
    """I or an agent of mine asked for it, or it was asked of an agent of mine."""
    my_agents = delivery.to != room.me and _may_be_mine(room, delivery.to)
    return my_agents or _may_be_mine(room, delivery.sender)


def cancellable(room: Room, message: Message) -> list[Delivery]:
    return [each for each in options.cancellable(message) if _controls(room, each)]


def retryable(room: Room, message: Message) -> list[Delivery]:
    if room.channel.archived and message.channel == room.here.name:
        return []
    return [each for each in options.retryable(message) if _controls(room, each)]


def may_release(room: Room, agent: Member) -> bool:
    """Whether resuming it would help: that lifts no budget, and nothing that holds the channel."""
    is_held = agent.status in ("paused", "blocked") and agent.hold not in ("guard", "budget")
    return is_held and not room.channel.paused


def may_erase(room: Room, message: Message) -> bool:
    if not options.has_text(message):
        return False
    me, channel = room.here.member(room.me), room.channels.get(message.channel, room.channel)
    if message.sender == room.me or (me and me.admin):
        return True
    if message.from_agent:
        return channel.moderator or _may_be_mine(room, message.sender)
    return channel.moderator and not channel.peer


def reads_change(room: Room, of: Message | Delivery, *, watching: bool = False) -> bool:
    """A change is its agent's owner's, and also the asker's if that was another, in a worktree.

    A page that is only `watching` opens none that is the owner's alone.
    """
    if isinstance(of, Delivery):
        agent, asker = of.to, of.sender
    else:
        request = room.find(of.channel, of.reply_to) if of.reply_to else None
        agent, asker = of.sender or "", request.sender if request else None
    is_owner = _may_be_mine(room, agent)
    if is_owner and not watching:
        return True
    author, other = room.here.member(agent), room.here.member(asker or "")
    if not (of.branch and author and other):
        return bool(of.branch)
    may_be_for_me = is_mine(room, other.address) or other.kind == "agent"
    return author.account != other.account and (is_owner or may_be_for_me)
