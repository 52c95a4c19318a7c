"""Pairing codes: short enough to type, and too slow to guess."""

from __future__ import annotations

import ipaddress
import secrets
from collections import deque

from relay import limits
from relay.errors import Refusal
from relay.text import fold

LIFETIME = 10 * limits.MINUTE
INVITE_LIFETIME = limits.DAY  # it is sent to someone who may not be there

_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"  # Crockford's: no I, L, O or U
_LOOKALIKES = str.maketrans("ILO", "110")
_LENGTH = 10
_WRONG_EACH, _WRONG_IN_ALL = 10, 300  # a minute


def new() -> str:
    code = "".join(secrets.choice(_ALPHABET) for _ in range(_LENGTH))
    return f"{code[:5]}-{code[5:]}"


def normal(typed: str) -> str:
    """Of a code or its whole link, in any case or width and with any separators."""
    code = fold(typed).rpartition("#")[2].upper().translate(_LOOKALIKES)
    return "".join(filter(str.isalnum, code))


class Guesses:
    """The wrong codes of the last minute, and where they came from."""

    def __init__(self) -> None:
        self._wrong: deque[tuple[float, str]] = deque()

    def check(self, address: str, now: float) -> None:
        while self._wrong and self._wrong[0][0] < now - limits.MINUTE:
            self._wrong.popleft()
        source = _source(address)
        theirs = sum(each == source for _, each in self._wrong)
        if theirs >= _WRONG_EACH or len(self._wrong) >= _WRONG_IN_ALL:
            raise Refusal("rate_limited", "Too many wrong codes. Wait a minute, then try again.")

    def record(self, address: str, now: float) -> None:
        self._wrong.append((now, _source(address)))


def _source(address: str) -> str:
    """One subscriber has a whole /64 of IPv6."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or int(parsed) >> 64)
