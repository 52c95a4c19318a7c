"""Why a call could not be decoded."""

from __future__ import annotations

from contextlib import suppress

import msgspec
from msgspec import Raw, inspect

from relay.errors import Refusal
from relay.protocol import frames
from relay.server.api.operations import OPERATIONS
from relay.text import one_line

_ITEMS = 100  # of a list, that are looked at


def refusal(data: bytes, error: Exception) -> Refusal:
    with suppress(ValueError, RecursionError, KeyError):
        call = msgspec.json.decode(data, type=frames.Call)
        if cause := _known_cause(msgspec.json.decode(call.do, type=dict[str, Raw])):
            return cause
    text = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    return Refusal("bad_request", f"The relay cannot read that request: {one_line(text, 200)}.")


def _known_cause(given: dict[str, Raw]) -> Refusal | None:
    name = msgspec.json.decode(given["op"], type=str)
    op = next((one for one in OPERATIONS if one.__struct_config__.tag == name), None)
    if not op:
        return Refusal(
            "unknown_op", "This relay does not know that operation. Ask its operator to upgrade."
        )
    shape = inspect.type_info(op)
    assert isinstance(shape, inspect.StructType)
    for field in shape.fields:
        if field.encode_name in given and (limit := _passed(field.type, given[field.encode_name])):
            return Refusal(
                "too_large", f"The limit for `{field.encode_name}` is {limit}. Shorten it."
            )
    return None


def _passed(shape: inspect.Type, value: Raw) -> str | None:
    """The limit on its length that the value is over, if any."""
    with suppress(msgspec.ValidationError):
        match shape:
            case inspect.UnionType(types=options):
                return next(filter(None, (_passed(one, value) for one in options)), None)
            case inspect.StrType(max_length=int(most)):
                if len(msgspec.json.decode(value, type=str)) > most:
                    return f"{most} characters"
            case inspect.ListType(item_type=item, max_length=most):
                items = msgspec.json.decode(value, type=list[Raw])
                if most is not None and len(items) > most:
                    return f"{most} items"
                return next(filter(None, (_passed(item, one) for one in items[:_ITEMS])), None)
    return None
