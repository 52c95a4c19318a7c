"""What is inside a sealed batch: a JSON list of pieces, each a list of steps."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from relay.errors import Refusal
from relay.proofs import sealing
from relay.proofs.keys import Keys
from relay.protocol.frames import Moment
from relay.protocol.model import Delivery
from relay.protocol.steps import StepBatch


class Todo(Struct, frozen=True):
    """`state` is pending, in_progress or completed."""

    text: str
    state: str


class Step(Struct, omit_defaults=True):
    """One thing that a turn said or did, `at` so many seconds since 1970. A reader skips a `kind`
    that it does not know.

    | `kind` | `text` | and |
    | --- | --- | --- |
    | text | more of the passage with this `id` | |
    | lines | whole lines of a command's standard error | |
    | tool | the command, path or query | `id`, `tool`, `arguments`; `nested` in a sub-agent |
    | result | the output of the call with this `id` | `failed` |
    | todo | | `todos`, in place of the last list |
    | steer | what the turn was told | its message's `seq` and `sender` |
    | gap | what is left out here | |
    | turn | | the request's next turn begins; only a reader makes these |
    """

    kind: str
    at: Moment
    text: str = ""
    id: str = ""
    tool: str = ""
    arguments: str = ""
    nested: bool = False
    failed: bool = False
    todos: list[Todo] = []
    seq: int = 0
    sender: str = ""


_decode_pieces = msgspec.json.Decoder(list[list[Step]]).decode


def seal(
    keys: Keys, seq: int, delivery: int, fence: int, start: int, pieces: Sequence[bytes]
) -> bytes:
    """Each piece is a list of steps, as JSON."""
    data = b"[%b]" % b",".join(pieces)
    return sealing.seal_steps(keys, data, _context(seq, delivery, fence, start))


def unseal(keys: Keys | None, delivery: Delivery, batch: StepBatch) -> list[list[Step]]:
    context = _context(delivery.seq, delivery.id, batch.fence, batch.start)
    try:
        return _decode_pieces(sealing.open_steps(keys, batch.box, context))
    except (msgspec.DecodeError, RecursionError):
        cause = "These steps are in a form that this client cannot read. Upgrade party-tui."
        raise Refusal("incompatible", cause) from None


def _context(seq: int, delivery: int, fence: int, start: int) -> str:
    return f"{seq}/{delivery}/{fence}/{start}"
