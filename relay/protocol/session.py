"""Signing in. Clients make their own secrets, so the relay only ever stores hashes."""

# No `from __future__ import annotations`: msgspec would compile each one as a command starts.
import functools
import hashlib
import os

import msgspec
from msgspec import Raw, Struct, field

from relay.protocol.frames import Name, Number, Op, Secret, not_understood
from relay.protocol.model import Member

NO_PATHS = Raw(b"{}")


def new_secret() -> str:
    """A token or an invite's secret. The prefix lets secret scanners find it."""
    return "pty_" + os.urandom(20).hex()


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.strip("\ufeff \t\r\n").encode()).hexdigest()


class Welcome(Struct, dict=True):
    """`relay` is the relay's lasting id; `epoch` changes when it is restored from a backup.

    `channel` is the caller's default channel, and `job` the request's `seq` under a job token.
    `me` carries no presence. `owner_key` is the id of the key of the caller or its owner, and a
    human gets the `key_paths` of their agents, by name. A `join` gets the invite's `box` of keys,
    and `lost_key` if it recovered an admin who had a key.
    """

    me: Member
    relay: str
    org: str
    epoch: str
    channel: str | None = None
    job: int | None = None
    owner_key: str | None = None
    encoded_paths: Raw = field(name="key_paths", default=NO_PATHS)
    box: bytes | None = None
    lost_key: bool = False

    @property
    def is_guest(self) -> bool:
        return self.me.org != self.org

    @functools.cached_property
    def key_paths(self) -> dict[str, list[str]]:
        """Decoded on first use: there may be a thousand, and only proving needs them."""
        try:
            return msgspec.json.decode(self.encoded_paths, type=dict[str, list[str]])
        except msgspec.DecodeError as error:
            raise not_understood(error) from None


class Hello(Op[Welcome]):
    """Sign in. The first call on a connection, unless it is `join`.

    `token` is the first word of a token. `key` is the id and path of the keys in its second, and
    `replaced` has the ids of the owner keys before it.
    """

    token: Name
    protocol: int
    key: Name = ""
    replaced: list[Name] = []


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
