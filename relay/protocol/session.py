"""Signing in. Clients make their own secrets, so the relay only ever stores hashes."""

from __future__ import annotations

import hashlib
import os

from msgspec import Struct

from relay.protocol.frames import Name, Number, Op, Secret
from relay.protocol.model import Member


def new_secret() -> str:
    """A token or an invite's secret. The prefix lets secret scanners find it."""
    return "pty_" + os.urandom(20).hex()


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.strip("\ufeff \t\r\n").encode()).hexdigest()


class Welcome(Struct):
    """`relay` is the relay's lasting id; `epoch` changes when it is restored from a backup.

    `channel` is the caller's default channel, and `job` the request's `seq` under a job token.
    `me` carries no presence.
    """

    me: Member
    relay: str
    org: str
    epoch: str
    channel: str | None = None
    job: int | None = None


class Hello(Op[Welcome]):
    """Sign in. The first call on a connection, unless it is `join`."""

    token: Name
    protocol: int


class Join(Op[Welcome]):
    """Redeem an invite, making `token` this member's. Safe to repeat with the same token.

    An invite for your own agent or second machine ignores `name`. A human who brings their own
    token gains the invite's channel.
    """

    secret: Name
    token: Secret
    protocol: int
    name: Name = ""


class Abandon(Op[None]):
    """Stop waiting on an earlier call of this connection."""

    call: Number
