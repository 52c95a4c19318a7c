"""What the two clients share."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from typing import Any

from relay import limits
from relay.errors import Refusal
from relay.protocol.frames import Op, encode_call
from relay.protocol.session import Welcome

# An address, or a function that finds one anew for each connection, as for a local relay.
Locator = str | Callable[[], str]

# A connection that lasted this long starts its backoff afresh.
HEALTHY_SECONDS = 5


def locate(url: Locator) -> str:
    return url if isinstance(url, str) else url()


def backoff() -> Iterator[float]:
    """Jittered, so that a restarted relay is not met by everyone at once."""
    ceiling = 0.1
    while True:
        yield random.uniform(ceiling / 2, ceiling)
        ceiling = min(ceiling * 1.6, 5)


def checked_call(call_id: int, op: Op[Any], key: str | None) -> bytes:
    """A frame that the relay will read: one that it hung up on would be resent for ever."""
    try:
        data = encode_call(call_id, op, key)
    except UnicodeEncodeError:
        raise Refusal(
            "bad_request", "The text holds a lone surrogate, which is not Unicode. Replace it."
        ) from None
    if len(data) > limits.FRAME:
        raise too_long(len(data))
    return data


def is_outdated(op: Op[Any], before: Welcome | None, now: Welcome) -> bool:
    """Whether it names a message by a number that a restored relay may have given out again."""
    numbered = getattr(op, "seq", None) or getattr(op, "reply_to", None)
    return bool(numbered and before and before.epoch != now.epoch)


def restored() -> Refusal:
    return Refusal(
        "restored",
        "The relay was restored from a backup, so that number may now be another message's. "
        "See what it has with `party history`.",
    )


def closed() -> Refusal:
    return Refusal("closed", "This client is closed. Connect again.")


def too_long(size: int) -> Refusal:
    return Refusal(
        "too_large",
        f"The text is {size:,} bytes, over the limit of {limits.BODY // limits.KIB} KiB. "
        "Send it as a file with --attach.",
    )
