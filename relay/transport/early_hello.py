"""Signing in with the websocket's own handshake, which saves a round trip.

The `hello` still follows as the first frame, for a relay or a proxy that drops the header.
"""

from __future__ import annotations

from collections.abc import Iterable
from urllib.parse import urlsplit

HEADER = "Authorization"  # the one that proxies know to keep out of their logs
_SCHEME = "Party "
_LONGEST = 1000


def headers(endpoint: str, hello: bytes) -> dict[str, str]:
    """Only for a peer whose certificate has been checked."""
    has_own_password = "@" in urlsplit(endpoint).netloc
    return {} if has_own_password or len(hello) > _LONGEST else {HEADER: _SCHEME + hello.hex()}


def read(values: Iterable[str]) -> bytes | None:
    try:
        found = (one.removeprefix(_SCHEME) for one in values if one.startswith(_SCHEME))
        return next(map(bytes.fromhex, found), None)
    except ValueError:
        return None
