"""The owner's keys, and all of the cryptography that is done with them.

    root ─┬─ machine:NAME#LINK ── agent:NAME#ID ── turn:TERMS
          ├─ agent:NAME#ID ── turn:TERMS
          └─ shared ── turn:TERMS

Each is derived from the one on its left, and used only through its `prove` and `seal` subkeys.
Proving is HMAC-SHA256. Sealing is XChaCha20-Poly1305, from PyNaCl: `cryptography` would add 8 MB
to every runner.
"""

from __future__ import annotations

import base64
import functools
import hmac
import os
import time

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from relay.errors import Refusal
from relay.text import fold

PREFIX = "ptk_"  # lets secret scanners find them
_TAG_BYTES = 16


@functools.lru_cache(maxsize=256)
def derive(key: bytes, label: str) -> bytes:
    """The first block of HKDF-Expand (RFC 5869). Every key here is uniformly random already."""
    return hmac.digest(key, label.encode() + b"\x01", "sha256")


def tag(key: bytes, claim: str) -> str:
    return hmac.digest(derive(key, "prove"), claim.encode(), "sha256")[:_TAG_BYTES].hex()


def has_tag(key: bytes, claim: str, tags: list[str]) -> bool:
    right = tag(key, claim).encode()
    return bool(key) and any(hmac.compare_digest(right, one.encode()) for one in tags)


def seal(key: bytes, data: bytes, context: bytes) -> bytes:
    """A random nonce, and then the ciphertext."""
    from nacl.secret import Aead

    return bytes(Aead(derive(key, "seal")).encrypt(bytes(data), context))


def unseal(key: bytes, box: bytes, context: bytes) -> bytes | None:
    """None unless it was sealed under this key, for this context, and is unchanged."""
    from nacl.exceptions import CryptoError
    from nacl.secret import Aead

    try:
        return Aead(derive(key, "seal")).decrypt(bytes(box), context)
    except (CryptoError, ValueError):
        return None


def agent_path(name: str, member: int) -> str:
    """The name keeps a relay from choosing the key, and the id a namesake from inheriting it."""
    return f"agent:{fold(name)}#{member}"


def machine_in(path: str) -> str:
    """The name of the linked machine that a key is of, or was derived on. Else empty."""
    kind, _, name = path.partition("/")[0].partition(":")
    return name.partition("#")[0] if kind == "machine" else ""


class Keys(Struct, frozen=True, array_like=True, omit_defaults=True):
    """What one owner, machine, agent or turn holds.

    `id` names the root, and `path` leads from it to `secret`: both are public. `colleagues` says
    whether the owner's `org` may ask for read-only work without a grant. `former` are roots that
    were replaced, and `terms` are what a turn may claim.
    """

    id: str
    path: str
    secret: bytes
    shared: bytes
    issued: int
    org: str = ""
    colleagues: bool = False
    former: tuple[Keys, ...] = ()
    terms: str = ""

    def __repr__(self) -> str:
        return f"Keys({self.public})"  # a crash report prints its locals

    @classmethod
    def new_root(
        cls, org: str = "", colleagues: bool = False, former: tuple[Keys, ...] = ()
    ) -> Keys:
        root = os.urandom(32)
        id, shared = derive(root, "id")[:8].hex(), derive(root, "shared")
        return cls(id, "", root, shared, int(time.time()), fold(org), colleagues, former)

    @classmethod
    def lone(cls, name: str, member: int, org: str) -> Keys:
        """For an agent that was never linked: only its own machine can prove anything to it."""
        return replace(cls.new_root(org).for_agent(name, member), id="")

    @property
    def public(self) -> str:
        return f"{self.id}/{self.path}"

    @property
    def is_root(self) -> bool:
        return not self.path

    @property
    def agent(self) -> str:
        """The name that an agent's key was derived for. Empty for any other key."""
        kind, _, name = self.path.rpartition("/")[2].partition(":")
        return name.partition("#")[0] if kind == "agent" else ""

    @property
    def machine(self) -> str:
        return machine_in(self.path)

    @property
    def member(self) -> str:
        """That agent's id."""
        return self.path.rpartition("#")[2] if self.agent else ""

    @property
    def fingerprint(self) -> str:
        return derive(self.secret, "fingerprint")[:12].hex()

    def for_machine(self, name: str) -> Keys:
        """New each time, so that a machine that was revoked has nothing of its successor's."""
        return self._child(f"machine:{fold(name)}#{os.urandom(4).hex()}")

    def for_agent(self, name: str, member: int = 0) -> Keys:
        """Of a root's or a machine's keys."""
        return self._child(agent_path(name, member))

    def for_turn(self, terms: str) -> Keys:
        """Proves only messages that carry these terms, and opens nothing."""
        secret, shared = (derive(key, f"turn:{terms}") for key in (self.secret, self.shared))
        return Keys(self.id, "turn", secret, shared, self.issued, terms=terms)

    def secret_at(self, path: str) -> bytes:
        """The key at this holder's own path, or one below it. Empty for any other."""
        mine, steps = (one.split("/") if one else [] for one in (self.path, path))
        if self.terms or steps[: len(mine)] != mine:
            return b""
        if not all(step.startswith(("machine:", "agent:")) for step in steps):
            return b""
        secret = self.secret
        for step in steps[len(mine) :]:
            secret = derive(secret, step)
        return secret

    def _child(self, step: str) -> Keys:
        assert not (self.agent or self.terms), "only a root or a machine derives keys"
        path, secret = f"{self.path}/{step}".lstrip("/"), derive(self.secret, step)
        return replace(self, path=path, secret=secret, issued=int(time.time()), former=())

    def encode(self) -> str:
        packed = base64.urlsafe_b64encode(msgspec.msgpack.encode(self))
        return PREFIX + packed.decode().rstrip("=")

    @classmethod
    def decode(cls, text: str) -> Keys:
        try:
            packed = base64.urlsafe_b64decode(text.removeprefix(PREFIX) + "==")
            return msgspec.msgpack.decode(packed, type=cls)
        except (ValueError, RecursionError):
            raise Refusal(
                "usage", "The key that goes with this token is damaged. Copy the whole token."
            ) from None


def join_token(token: str, keys: Keys | None) -> str:
    """Two words, because a `party` from before there were keys refuses to send those."""
    return f"{token} {keys.encode()}" if keys else token


def split_token(token: str) -> tuple[str, Keys | None]:
    """The part that the relay is sent, and the keys, which it never is."""
    secret, found, keys = token.partition(PREFIX)
    return (secret.strip(), Keys.decode(keys.strip())) if found else (token, None)


def introduce(keys: Keys | None) -> tuple[str, list[str]]:
    """What `hello` says of them."""
    return (keys.public, [one.id for one in keys.former]) if keys else ("", [])


def wrap(keys: Keys) -> tuple[str, bytes]:
    """A one-time secret for a link, and the box that it opens, which the relay keeps."""
    secret = os.urandom(32)
    return secret.hex(), seal(secret, keys.encode().encode(), b"link")


def unwrap(secret: str, box: bytes) -> Keys | None:
    opened = unseal(bytes.fromhex(secret), box, b"link")
    return Keys.decode(opened.decode()) if opened else None
