"""The client for one-shot commands and threads. It spares them the import of asyncio."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar

from msgspec.structs import replace

from relay import actions, limits
from relay.errors import Refusal
from relay.proofs.keys import introduce, split_token
from relay.proofs.prover import Prover
from relay.protocol import VERSION
from relay.protocol.frames import Frame, Op, decode_frames, decode_reply
from relay.protocol.session import Abandon, Hello, Join, Welcome
from relay.transport.retry import (
    HEALTHY_SECONDS,
    Locator,
    backoff,
    checked_call,
    closed,
    greeting,
    locate,
    new_key,
    time_limit,
    timed_out,
    unconfirmed,
)
from relay.transport.revealing import revealed
from relay.transport.unix import NearbyRelay, UnixLink

if TYPE_CHECKING:
    from relay.protocol.events import Event

R = TypeVar("R")

PATIENCE = 10  # seconds for which a lost relay is retried, unless the call is a wait
_LAST_CHANCE = 0.5  # for an attempt that begins as a wait's time runs out


class Link(Protocol):
    """A connection by either transport. When it is lost, it refuses as `unreachable`."""

    def send(self, call: bytes) -> None: ...

    def receive(self, timeout: float | None) -> bytes:
        """Frames, one to a line."""

    def close(self) -> None:
        """From any thread."""


def _open_link(url: Locator, hello: bytes, timeout: float | None) -> Link:
    if isinstance(url, NearbyRelay) and (link := UnixLink.open(url.socket_path, timeout)):
        return link
    from relay.transport.websocket import WebSocketLink

    return WebSocketLink(locate(url), hello, timeout)


class _SentAhead(NamedTuple):
    id: int
    op: Op[Any]


class BlockingClient:
    """One call at a time. It connects on the first, and `close` from another thread ends it."""

    def __init__(self, url: Locator, token: str) -> None:
        self._url = url
        token, self.keys = split_token(token)
        self._greeting: Hello | Join = Hello(token, VERSION, *introduce(self.keys))
        self.prover = Prover(self.keys) if self.keys else None
        self._proof: str | None = None  # of the current call
        self._welcome: Welcome | None = None
        self._link: Link | None = None
        self._reached = False
        self._closed = False
        self._last_id = 0
        self._call_id = 0  # of the current call
        self._ahead: deque[_SentAhead] = deque()  # those that follow it on the link
        self._unread: deque[Frame] = deque()
        self._deadline: float | None = None
        self._has_called_in_action = False  # so it has read all news from before that began
        self._went_out = False  # the current call has been written to a socket
        self._in_doubt = False  # and that socket was lost before the reply

    @classmethod
    def joining(cls, link: str, token: str, name: str) -> Self:
        """A client that redeems an invite as it signs in, making `token` the new member's."""
        from relay.transport import links

        url, secret = links.split_invite(link)
        client = cls(url, token)
        client._greeting = Join(secret, split_token(token)[0], VERSION, name)
        return client

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        if link := self._link:
            link.close()

    @property
    def welcome(self) -> Welcome:
        return self._welcome or self._persist(None, None, None)

    def call(
        self,
        op: Op[R],
        *,
        key: str | None = None,
        on_event: Callable[[Event], object] | None = None,
    ) -> R:
        """A relay that was never reached fails at once. A wait outlasts one that is lost."""
        if op.writes and key is None:
            key = new_key()
        proof = None
        if self.prover and self.prover.covers(op):
            checked_call(0, op, key)
            if self.prover.keys.is_root and self._welcome and not self._has_called_in_action:
                self.call(Abandon(0))  # news of a new agent's key may be waiting to be read
            proof = actions.run(self.prover.prove(op, self.welcome), self.perform)
        self._proof = proof
        self._in_doubt = False
        self._went_out = bool(self._ahead) and self._ahead[0].op is op
        if self._went_out:
            self._call_id = self._ahead.popleft().id
        else:
            self._ahead.clear()
            self._call_id = self._last_id = self._last_id + 1
        try:
            reply: R = self._persist(op, key, on_event)
        except Refusal as refusal:
            if self._in_doubt and op.writes:
                raise unconfirmed(op, key, refusal) from None
            raise
        if self.prover:
            self.prover.note_reply(op, reply)
        return reply

    def run(
        self, action: actions.Action[R], on_event: Callable[[Event], object] | None = None
    ) -> R:
        """Drive one of `relay.actions`."""

        def perform(request: actions.Request) -> Any:
            reply = self.perform(request, on_event)
            self._has_called_in_action |= request is not None
            return reply

        try:
            return actions.run(action, perform)
        finally:
            self._has_called_in_action = False

    def perform(
        self, request: actions.Request, on_event: Callable[[Event], object] | None = None
    ) -> Any:
        if request is None:
            return self.welcome
        if isinstance(request, actions.Ahead):
            return self._send_ahead(request.op)
        op, key = actions.op_and_key(request)
        return self.call(op, key=key, on_event=on_event)

    def _send_ahead(self, op: Op[Any]) -> bool:
        if not (self.welcome and self._link) or len(self._ahead) >= limits.CALLS_AHEAD:
            return False
        self._last_id += 1
        data = checked_call(self._last_id, op, None)
        self._ahead.append(_SentAhead(self._last_id, op))
        try:
            self._link.send(data)
        except Refusal:
            self._hang_up()  # it goes again when its reply is asked for
        return True

    def _persist(
        self, op: Op[Any] | None, key: str | None, on_event: Callable[[Event], object] | None
    ) -> Any:
        delays = backoff()
        lost_at = None
        first, timeout = time.monotonic(), getattr(op, "timeout", None)
        limit = time_limit(op) if op else None
        deadline = self._deadline = None if limit is None else first + limit
        while not self._closed:
            began = time.monotonic()
            if op and timeout and lost_at:  # a wait that is resent gets only what is left of it
                op = replace(op, timeout=max(timeout - (began - first), 0))
            is_on_link = self._went_out and self._link
            data = (
                checked_call(self._call_id, op, key, self._proof) if op and not is_on_link else b""
            )
            try:
                return self._exchange(op, data, on_event)
            except Refusal as refusal:
                if refusal.code != "unreachable":
                    raise
                now, self._in_doubt = time.monotonic(), self._went_out
                if lost_at is None or (self._link and now - began > HEALTHY_SECONDS):
                    lost_at, delays = now, backoff()
                self._hang_up()
                if self._closed:
                    break
                if deadline and now >= deadline:
                    raise timed_out() from None
                if not self._reached or (now - lost_at >= PATIENCE and not (op and op.waits)):
                    raise
            time.sleep(self._time_left(next(delays)) or 0)
        raise closed()

    def _exchange(
        self, op: Op[Any] | None, data: bytes, on_event: Callable[[Event], object] | None
    ) -> Any:
        signed_in = self._link is not None
        link = self._link or self._dial()
        # A small first call follows the greeting at once, which saves a round trip.
        sent = signed_in or (not self._welcome and len(data) < limits.FRAME_BEFORE_SIGN_IN)
        if sent and data:
            self._send(link, data)
        while True:
            if not self._unread:
                batch = link.receive(self._time_left(None if signed_in else 20))
                self._unread.extend(decode_frames(batch))
                continue
            frame = self._unread.popleft()
            if not signed_in:
                try:
                    self._welcome = decode_reply(self._greeting, frame)
                except Refusal:
                    self._hang_up()
                    raise
                signed_in = True
                if not op:
                    return self._welcome
                if not sent:
                    self._send(link, data)
            elif op and frame.id == self._call_id:
                self._in_doubt = False
                return revealed(decode_reply(op, frame), frame.ok, self.keys)
            elif frame.event and (on_event or b'"keys_changed"' in bytes(frame.event)):
                from relay.protocol.events import KeysChanged, decode_event

                event = decode_event(frame.event)
                if isinstance(event, KeysChanged) and (welcome := self._welcome):
                    welcome.owner_key, welcome.key_paths = event.owner_key, event.key_paths
                elif event and on_event:
                    on_event(revealed(event, frame.event, self.keys))

    def _dial(self) -> Link:
        hello = greeting(self._greeting)
        link = self._link = _open_link(self._url, hello, self._time_left(10))
        if self._closed:
            self._hang_up()
            raise closed()
        self._reached = True
        link.send(hello)
        return link

    def _send(self, link: Link, data: bytes) -> None:
        self._went_out = True
        link.send(data)
        for later in self._ahead:  # they were lost with the last link
            link.send(checked_call(later.id, later.op, None))

    def _time_left(self, at_most: float | None) -> float | None:
        if self._deadline is None:
            return at_most
        left = max(self._deadline - time.monotonic(), _LAST_CHANCE)
        return min(left, at_most or left)

    def _hang_up(self) -> None:
        link, self._link = self._link, None
        self._unread.clear()
        if link:
            link.close()
