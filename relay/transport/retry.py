"""What the two clients share."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from relay import limits
from relay.errors import Refusal, Unconfirmed, next_step
from relay.proofs import keys
from relay.protocol.frames import Op, encode_call
from relay.protocol.session import Hello, Join

# An address, or a function that finds one anew for each connection, as for a local relay.
Locator = str | Callable[[], str]

# A connection that lasted this long starts its backoff afresh.
HEALTHY_SECONDS = 5
# After a wait's own time is up, for the relay's reply, which has the partial results.
GRACE_SECONDS = 2


def locate(url: Locator) -> str:
    return url if isinstance(url, str) else url()


def backoff() -> Iterator[float]:
    """Jittered, so that a restarted relay is not met by everyone at once."""
    import random

    ceiling = 0.1
    while True:
        yield random.uniform(ceiling / 2, ceiling)
        ceiling = min(ceiling * 1.6, 5)


def checked_call(call_id: int, op: Op[Any], key: str | None, proof: str | None = None) -> bytes:
    """A frame that the relay will read: one that it hung up on would be resent for ever."""
    check_key(key)
    op = _without_keys(op)
    try:
        data = encode_call(call_id, op, key, proof)
    except UnicodeEncodeError:
        raise Refusal(
            "bad_request", "The text holds a lone surrogate, which is not Unicode. Replace it."
        ) from None
    if len(data) > limits.FRAME:
        raise too_long(len(data))
    return data


def _without_keys(op: Op[Any]) -> Op[Any]:
    """A token or a link that is named whole, as to revoke it, goes without its key."""
    for field in "id", "token":
        if isinstance(value := getattr(op, field, None), str):
            bare = value.rpartition("/join/")[2].partition(keys.PREFIX)[0]
            op = op if bare == value else replace(op, **{field: bare.strip()})
    return op


def new_key() -> str:
    """The time comes first, so that new keys lie together in the relay's index."""
    return f"{time.time_ns() >> 8:014x}{os.urandom(5).hex()}"


def check_key(key: object) -> None:
    if key is not None and not isinstance(key, str):
        raise Refusal("usage", f"A key is text, not {type(key).__name__}.")
    if key and len(key) > limits.NAME:
        raise Refusal(
            "too_large",
            f"The key has {len(key):,} characters, over the limit of {limits.NAME}. Shorten it.",
        )


def greeting(op: Hello | Join) -> bytes:
    data = checked_call(0, op, None)
    if len(data) > limits.FRAME_BEFORE_SIGN_IN:
        raise Refusal("not_signed_in", "That is far too long for a token or a link. Copy it again.")
    return data


def time_limit(op: Op[Any]) -> float | None:
    """The relay counts a wait afresh after a reconnect, or may stay away, so clients count too."""
    timeout: float | None = getattr(op, "timeout", None)
    return None if timeout is None else timeout + GRACE_SECONDS


def timed_out() -> Refusal:
    return Refusal("timeout", "The time is up, and the relay has not answered.")


def unconfirmed(op: Op[Any], key: str | None, cause: Refusal) -> Refusal:
    """`cause`, for a call that had gone out when the link was lost."""
    if not key or op.waits:
        return cause
    channel, seq = getattr(op, "channel", None), getattr(op, "seq", None)
    doubt = Unconfirmed(
        cause.code,
        f"The link was lost before the relay confirmed this, so it may be stored. {cause.message}",
        next_step("why", channel=channel, seq=seq) if seq else None,
    )
    doubt.key = key
    return doubt


def closed() -> Refusal:
    return Refusal("closed", "This client is closed. Connect again.")


def too_long(size: int) -> Refusal:
    return Refusal(
        "too_large",
        f"The text is {size:,} bytes, over the limit of {limits.BODY // limits.KIB} KiB.",
        next_step("attach"),
    )
