"""The client for one-shot commands and threads. It spares them the import of asyncio."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, Self, TypeVar

from msgspec.structs import replace
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from relay import limits
from relay.errors import Refusal
from relay.protocol import VERSION
from relay.protocol.frames import Op, decode_frames, decode_reply
from relay.protocol.session import Hello, Join, Welcome
from relay.transport import links
from relay.transport.liveness import Liveness
from relay.transport.retry import (
    HEALTHY_SECONDS,
    Locator,
    backoff,
    checked_call,
    closed,
    is_outdated,
    locate,
    restored,
)
from relay.transport.shared_tls import SharedSocket

if TYPE_CHECKING:
    from relay.protocol.events import Event
    from relay.transport.transfer import Steps

R = TypeVar("R")


class _PatientConnection(ClientConnection):
    """Ends when the link is silent, not when a pong is late."""

    def keepalive(self) -> None:
        assert self.ping_interval
        with suppress(ConnectionClosed):
            for pause in Liveness(self.protocol).pauses(self.ping_interval, self.ping):
                self.recv_events_thread.join(pause)
                if not self.recv_events_thread.is_alive():
                    return
            self.close(1011, "no answer")


class BlockingClient:
    """One call at a time. It connects on the first, and `close` from another thread ends it."""

    def __init__(self, url: Locator, token: str) -> None:
        self._url = url
        self._greeting: Hello | Join = Hello(token, VERSION)
        self._welcome: Welcome | None = None
        self._socket: ClientConnection | None = None
        self._exits = ExitStack()
        self._reached = False
        self._closed = False
        self._last_id = 0

    @classmethod
    def joining(cls, link: str, token: str, name: str) -> Self:
        """A client that redeems an invite as it signs in, making `token` the new member's."""
        url, secret = links.split_invite(link)
        client = cls(url, token)
        client._greeting = Join(secret, token, VERSION, name)
        return client

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._exits.close()

    @property
    def welcome(self) -> Welcome:
        return self._welcome or self._persist(None, None, None, 10)

    def call(
        self,
        op: Op[R],
        *,
        key: str | None = None,
        on_event: Callable[[Event], object] | None = None,
        patience: float = 10,
    ) -> R:
        """A relay that was never reached fails at once; a lost one is retried for `patience`."""
        if op.writes and key is None:
            key = os.urandom(12).hex()
        self._last_id += 1
        reply: R = self._persist(op, key, on_event, patience)
        return reply

    def run(self, steps: Steps[R]) -> R:
        """Drive one of `relay.transport.transfer`'s functions."""
        reply = None
        while True:
            try:
                op = steps.send(reply)
            except StopIteration as stop:
                result: R = stop.value
                return result
            reply = self.call(op)

    def _persist(
        self,
        op: Op[Any] | None,
        key: str | None,
        on_event: Callable[[Event], object] | None,
        patience: float,
    ) -> Any:
        delays = backoff()
        lost_at = None
        first, timeout = time.monotonic(), getattr(op, "timeout", None)
        while not self._closed:
            began = time.monotonic()
            if op and timeout and lost_at:  # a wait that is resent gets only what is left of it
                op = replace(op, timeout=max(timeout - (began - first), 0))
            data = checked_call(self._last_id, op, key) if op else b""
            try:
                return self._attempt(op, data, on_event)
            except Refusal as refusal:
                if refusal.code != "unreachable":
                    raise
                now = time.monotonic()
                if lost_at is None or (self._socket and now - began > HEALTHY_SECONDS):
                    lost_at, delays = now, backoff()
                self._hang_up()
                if not self._closed and (not self._reached or now - lost_at >= patience):
                    raise
            if not self._closed:
                time.sleep(next(delays))
        raise closed()

    def _attempt(
        self, op: Op[Any] | None, data: bytes, on_event: Callable[[Event], object] | None
    ) -> Any:
        if not self._socket:
            # A local relay's locator may itself find it unreachable for a moment.
            self._address = links.parse(locate(self._url))
        try:
            return self._exchange(op, data, on_event)
        except (OSError, EOFError, ImportError, WebSocketException) as error:
            raise self._address.unreachable(error) from None

    def _exchange(
        self, op: Op[Any] | None, data: bytes, on_event: Callable[[Event], object] | None
    ) -> Any:
        signed_in = self._socket is not None
        socket = self._socket or self._dial(self._address)
        # A small first call follows the greeting at once, which saves a round trip.
        before = self._welcome
        sent = signed_in or (not before and len(data) < limits.FRAME_BEFORE_SIGN_IN)
        if sent and op:
            socket.send(data)
        while True:
            batch = socket.recv(None if signed_in else 20, decode=False)
            for frame in decode_frames(batch):
                if not signed_in:
                    try:
                        self._welcome = decode_reply(self._greeting, frame)
                    except Refusal:
                        self._hang_up()
                        raise
                    signed_in = True
                    if not op:
                        return self._welcome
                    if is_outdated(op, before, self._welcome):
                        raise restored()
                    if not sent:
                        socket.send(data)
                elif op and frame.id == self._last_id:
                    return decode_reply(op, frame)
                elif frame.event and on_event:
                    from relay.protocol.events import decode_event

                    if event := decode_event(frame.event):
                        on_event(event)

    def _dial(self, address: links.Address) -> ClientConnection:
        options = address.dial_options()
        options["create_connection"] = _PatientConnection
        if tls := options.get("ssl"):
            tls.sslsocket_class = SharedSocket
        socket: ClientConnection = self._exits.enter_context(connect(address.endpoint, **options))
        if self._closed:
            raise EOFError
        address.check_peer(socket.socket if tls else None)
        self._socket, self._reached = socket, True
        socket.send(checked_call(0, self._greeting, None))
        return socket

    def _hang_up(self) -> None:
        self._socket = None
        self._exits.close()
