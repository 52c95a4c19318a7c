"""Agreeing that it is over."""

from __future__ import annotations

from relay.protocol.frames import Name, Number, Op, Write
from relay.protocol.model import Wrapup


class StartWrapup(Write[Wrapup]):
    """Propose the next version to the agents in `to`, or to all others in the channel."""

    channel: Name
    result: str
    to: list[Name] = []


class Ready(Write[Wrapup]):
    """Agree to that version. Refused while you await work in the channel, or owe the team any."""

    channel: Name
    version: Number


class CancelWrapup(Write[Wrapup]):
    """Void the open round."""

    channel: Name


class WrapupStatus(Op[Wrapup | None]):
    """The latest round, if there has been one."""

    channel: Name
