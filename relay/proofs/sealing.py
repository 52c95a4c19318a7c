"""What only the owner's side may read: a turn's steps, and its change.

A box is one line of JSON, which says whose key opens it, and then the sealed bytes. `context`
says where it belongs, so that the relay cannot pass one off as another.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import msgspec
from msgspec import Struct

from relay.errors import Refusal, next_step
from relay.proofs.keys import Keys, seal, unseal

_LONGEST_LABEL = 1000
_PLAIN = b"plain\n"


class _Label(Struct, omit_defaults=True):
    key: str
    path: str
    own: bool = False


class OpenedChange(NamedTuple):
    data: bytes
    own: bool  # one of the owner's agents made it, for a request that it proved to be theirs


def seal_steps(keys: Keys, data: bytes, context: str) -> bytes:
    """For this agent and its owner."""
    return _seal(keys.secret, _Label(keys.id, keys.path), data, f"steps {context}")


def open_steps(keys: Keys | None, box: bytes, context: str) -> bytes:
    return _open(keys, lambda own, label: own.secret_at(label.path), box, f"steps {context}")[1]


def seal_change(keys: Keys, data: bytes, context: str, *, own: bool) -> bytes:
    """For the owner and all of the owner's agents. `own` is the checked job's."""
    return _seal(keys.shared, _Label(keys.id, keys.path, own), data, f"change {context}")


def plain_change(data: bytes) -> bytes:
    """For an agent that shares no key with its owner. Only the relay keeps others from it."""
    return _PLAIN + data


def open_change(keys: Keys | None, box: bytes, context: str) -> OpenedChange:
    if box.startswith(_PLAIN):
        return OpenedChange(box.removeprefix(_PLAIN), own=False)
    label, data = _open(keys, lambda own, _: own.shared, box, f"change {context}")
    return OpenedChange(data, label.own)


def _seal(key: bytes, label: _Label, data: bytes, context: str) -> bytes:
    line = msgspec.json.encode(label) + b"\n"
    return line + seal(key, data, line + context.encode())


def _open(
    keys: Keys | None, pick: Callable[[Keys, _Label], bytes], box: bytes, context: str
) -> tuple[_Label, bytes]:
    line = box[: box.find(b"\n", 0, _LONGEST_LABEL) + 1]
    try:
        label = msgspec.json.decode(line, type=_Label)
    except (ValueError, RecursionError):
        raise _damaged() from None
    own = next((one for one in (keys, *keys.former) if one.id == label.key), None) if keys else None
    if not own or own.terms or not (key := pick(own, label)):
        raise Refusal(
            "sealed",
            "That is encrypted for its agent's owner, under a key that this machine does not have. "
            "If the agent is yours, one of the two machines is not linked.",
            next_step("doctor"),
        )
    if (data := unseal(key, box[len(line) :], line + context.encode())) is None:
        raise _damaged()
    return label, data


def _damaged() -> Refusal:
    return Refusal("tampered", "The relay's copy is not what the agent sealed, so it is not shown.")
