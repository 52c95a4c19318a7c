"""Whom a message would reach, worked out before it is sent."""

from __future__ import annotations

from relay import mentions
from relay.protocol.chat import Send
from relay.protocol.model import Message


def would_reach(
    post: Send,
    roster: mentions.Roster,
    me: str,
    *,
    reply_to: Message | None = None,
    peer: str | None = None,
    as_agent: bool = False,
) -> list[str]:
    """Their addresses. It raises the relay's own refusal for an unknown or ambiguous name.

    `peer` is the other end of a direct conversation.
    """
    if post.to or post.literal:
        named = list(dict.fromkeys(roster.resolve(name.removeprefix("@")) for name in post.to))
    else:
        named = mentions.recipients(post.body, roster)
    if (
        not named
        and reply_to
        and mentions.reply_wakes_author(reply_to.kind, reply_to.from_agent, as_agent)
    ):
        named = [reply_to.sender] if reply_to.sender in roster.addresses else []
    elif not named and peer:
        named = [peer]
    return [address for address in named if address and address != me]
