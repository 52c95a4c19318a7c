"""Envelopes, and what every operation has in common."""

from __future__ import annotations

import functools
from typing import Annotated, Any, ClassVar, Generic, TypeVar, get_args

import msgspec
from msgspec import Meta, Raw, Struct

from relay import limits
from relay.errors import NextStep, Refusal

R = TypeVar("R")

Number = Annotated[int, Meta(ge=0, le=2**40 - 1)]
Seconds = Annotated[float, Meta(ge=0, le=limits.LONGEST_WAIT)]
Moment = Annotated[float, Meta(ge=0, le=10**11)]  # seconds since 1970
Name = Annotated[str, Meta(max_length=limits.NAME)]
Line = Annotated[str, Meta(max_length=500)]
Secret = Annotated[str, Meta(min_length=16, max_length=200)]


def snake_case(name: str) -> str:
    return "".join(f"_{c.lower()}" if c.isupper() else c for c in name).lstrip("_")


class Op(Struct, Generic[R], tag_field="op", tag=snake_case, omit_defaults=True):
    """A request whose reply is an `R`. An empty `channel` means the one joined first."""

    writes: ClassVar[bool] = False

    @property
    def waits(self) -> bool:
        """Whether the relay may hold the reply back, for up to its `timeout`."""
        return "timeout" in self.__struct_fields__

    def __repr__(self) -> str:
        # Some carry tokens, and a crash report prints its locals.
        return f"{type(self).__name__}(…)"


class Write(Op[R]):
    """A request that changes something. Repeated under the same key, it does so once."""

    writes: ClassVar[bool] = True


def reply_type(op: type[Op[Any]]) -> Any:
    return get_args(op.__orig_bases__[0])[0]  # type: ignore[attr-defined]


class Call(Struct):
    """From a client, one to a websocket message. The relay keeps `proof` for agents to check."""

    id: Number
    do: Raw
    key: Name | None = None
    proof: Annotated[str, Meta(max_length=32_000)] | msgspec.UnsetType = msgspec.UNSET


class Problem(Struct, omit_defaults=True):
    code: str
    message: str
    next: NextStep | None = None


class Frame(Struct, omit_defaults=True):
    """From the relay, one to a line: the reply to call `id`, or an event."""

    id: int | None = None
    ok: Raw = Raw()
    error: Problem | None = None
    event: Raw = Raw()


encode = msgspec.json.Encoder().encode
_decode_lines = msgspec.json.Decoder(Frame).decode_lines


def encode_call(call_id: int, op: Op[Any], key: str | None, proof: str | None = None) -> bytes:
    return encode(Call(call_id, Raw(encode(op)), key, proof or msgspec.UNSET))


def decode_frames(data: bytes) -> list[Frame]:
    try:
        return _decode_lines(data)
    except (msgspec.DecodeError, RecursionError) as error:
        raise not_understood(error) from None


def decode_reply(op: Op[R], frame: Frame) -> R:
    if frame.error:
        raise Refusal(frame.error.code, frame.error.message, frame.error.next)
    try:
        reply: R = _reply_decoder(type(op)).decode(frame.ok)
    except msgspec.DecodeError as error:
        raise not_understood(error) from None
    return reply


@functools.cache
def _reply_decoder(op: type[Op[Any]]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(reply_type(op))


def not_understood(error: Exception) -> Refusal:
    return Refusal(
        "incompatible",
        f"The server's reply makes no sense to this client ({error}). "
        "Check that the address is a party relay, and upgrade party-tui.",
    )
