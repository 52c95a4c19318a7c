"""The asyncio client. It reconnects, resends what was not answered, and resumes by cursor."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Raw
from websockets.asyncio.client import ClientConnection
from websockets.asyncio.client import connect as dial
from websockets.asyncio.connection import broadcast
from websockets.exceptions import ConnectionClosed, WebSocketException

from relay.actions import Action, asking, sending
from relay.errors import Refusal
from relay.proofs.keys import introduce, split_token
from relay.proofs.prover import Prover
from relay.protocol import VERSION
from relay.protocol.chat import Send
from relay.protocol.events import ChannelLeft, Event, Posted, decode_event
from relay.protocol.frames import Frame, Op, decode_frames, decode_reply
from relay.protocol.model import Answer, Message
from relay.protocol.session import Abandon, Hello, Welcome
from relay.transport import compression, links
from relay.transport.driving import Driver
from relay.transport.feeds import Feeds
from relay.transport.keepalive import PatientClientConnection
from relay.transport.proving import ProvingQueue
from relay.transport.retry import (
    HEALTHY_SECONDS,
    Locator,
    backoff,
    checked_call,
    closed,
    greeting,
    locate,
    new_key,
    unconfirmed,
)
from relay.transport.revealing import revealed

if TYPE_CHECKING:
    from relay.steps.format import Step

R = TypeVar("R")


@contextlib.asynccontextmanager
async def connect(url: Locator, token: str) -> AsyncIterator[Client]:
    """A signed-in client. Raises `Refusal` if the first attempt fails; later ones are retried."""
    client = Client(url, token)
    try:
        await client.start(patient=False)
        yield client
    finally:
        await client.close()


@dataclass(slots=True)
class _Pending:
    op: Op[Any]
    key: str | None
    data: bytes = field(repr=False)
    future: asyncio.Future[Any]
    then: Callable[[Any], object] | None
    resend: bool


class Client:
    """Set the `on_` callbacks before `start`. They run in wire order and must not block.

    `on_connect` runs after each sign-in, and what it submits goes ahead of the resent calls.
    `on_disconnect` runs with the cause after each loss and each failed attempt.
    """

    welcome: Welcome

    def __init__(self, url: Locator, token: str) -> None:
        self.on_event: Callable[[Event], object] = lambda event: None
        self.on_connect: Callable[[], object] = lambda: None
        self.on_disconnect: Callable[[Refusal], object] = lambda cause: None
        self._url = url
        token, self.keys = split_token(token)
        self._hello = Hello(token, VERSION, *introduce(self.keys))
        self.prover = self.keys and Prover(self.keys)
        self._proving = self.prover and ProvingQueue(self.prover, self.submit)
        self._socket: ClientConnection | None = None
        self._pending: dict[int, _Pending] = {}
        self._feeds = Feeds(self)
        self._driver = Driver(self)
        self._ids = itertools.count(1)
        self._task: asyncio.Task[None] | None = None
        self._ended: Refusal | None = None

    @property
    def connected(self) -> bool:
        return self._socket is not None

    async def start(self, *, patient: bool = True) -> None:
        """Connect in the background; unless `patient`, make the first attempt now."""
        if not patient:
            self._adopt(await self._sign_in())
        self._task = asyncio.create_task(self._stay_connected())

    async def wait_ended(self) -> None:
        """Raises what ended the client for good, such as a revoked token."""
        assert self._task
        await asyncio.wait([self._task])
        if not self._task.cancelled():
            self._task.result()
            raise self._ended or closed()

    async def close(self) -> None:
        socket = self._socket
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._socket = None
        self._end(closed())
        if socket:
            await socket.close()

    async def send(
        self,
        channel: str,
        body: str,
        *,
        key: str | None = None,
        attach: Sequence[str | os.PathLike[str]] = (),
        **options: Any,
    ) -> Message:
        """Post a message, with the files at `attach`. `options` are the fields of `Send`."""
        return await self.run(
            sending.send(Send(channel, body, **options), sending.files_at(attach), key)
        )

    async def ask(
        self,
        channel: str,
        body: str,
        *,
        timeout: float | None = None,
        key: str | None = None,
        attach: Sequence[str | os.PathLike[str]] = (),
        **options: Any,
    ) -> list[Answer]:
        """Post a request and wait until each recipient has answered or failed.

        If the wait ends before that, the refusal's code says why: timeout, no_recipient, or
        interrupted, when this agent is itself asked something.
        """
        post = Send(channel, body, **options)
        asked = await self.run(asking.ask(post, sending.files_at(attach), key, timeout=timeout))
        if asked.unfinished:
            raise asked.unfinished
        return asked.answers

    def follow(self, channel: str, since: int | None = None) -> AsyncIterator[Message]:
        """Each message after `since` (default: now), once and in order."""
        return self._feeds.follow(channel, since)

    async def steps(
        self, channel: str, seq: int, *, to: str | None = None, follow: bool = False
    ) -> AsyncIterator[Step]:
        """What a request's turns have said and done; with `follow`, until the request ends.

        Others than the agent's owner get only each tool's name and the time.
        """
        from relay.actions import turns
        from relay.steps.reader import StepReader

        reader = StepReader(self.keys, (await self.run(turns.find(channel, seq, to)))[1])
        while not (reader.ended if follow else reader.is_current):
            for step in reader.take(await self.call(reader.request())):
                yield step
        if reader.problem:
            raise reader.problem

    async def steer(
        self, channel: str, seq: int, text: str, *, to: str | None = None, now: bool = False
    ) -> Message:
        """Tell a request's running turn. If it cannot take that, it is the next request."""
        from relay.actions import turns

        return await self.run(turns.steer(channel, seq, text, to=to, now=now))

    async def call(
        self,
        op: Op[R],
        *,
        key: str | None = None,
        then: Callable[[R], object] | None = None,
        terms: str = "",
    ) -> R:
        """Perform any operation, however many reconnects that takes. `terms` are a runner's."""
        call_id, future = self._submit(op, key, then, resend=True, terms=terms)
        try:
            return await future
        except asyncio.CancelledError:
            if self._pending.pop(call_id, None):
                self._write(checked_call(0, Abandon(call_id), None))
            raise

    def submit(
        self,
        op: Op[R],
        *,
        key: str | None = None,
        then: Callable[[R], object] | None = None,
        resend: bool = True,
    ) -> asyncio.Future[R]:
        """Send now, without waiting. `then` gets the reply before any later event is seen.

        Without `resend`, losing the connection fails the call as `unreachable`.
        """
        return self._submit(op, key, then, resend)[1]

    async def wait_for_reads(self) -> None:
        """Until those under way have ended, but for any that the relay may hold back."""
        calls = self._pending.values()
        if reads := [each.future for each in calls if not (each.op.writes or each.op.waits)]:
            await asyncio.wait(reads)

    async def run(self, action: Action[R]) -> R:
        """Drive one of `relay.actions`."""
        return await self._driver.run(action)

    def _submit(
        self,
        op: Op[R],
        key: str | None,
        then: Callable[[R], object] | None,
        resend: bool,
        terms: str = "",
    ) -> tuple[int, asyncio.Future[R]]:
        call_id = next(self._ids)
        if op.writes and key is None:
            key = new_key()
        data = checked_call(call_id, op, key)
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        if self._ended or not (resend or self._socket):
            future.set_exception(self._ended or _lost())
        else:
            proving = self._proving if self._proving and self._proving.takes(op) else None
            self._pending[call_id] = _Pending(
                op, key, b"" if proving else data, future, then, resend
            )
            if proving:
                proving.add(op, terms, partial(self._release, call_id))
            else:
                self._write(data)
        return call_id, future

    def _release(self, call_id: int, proof: str | Refusal | None) -> None:
        if not (pending := self._pending.get(call_id)):
            return
        try:
            if isinstance(proof, Refusal):
                raise proof
            pending.data = checked_call(call_id, pending.op, pending.key, proof)
        except Refusal as refusal:
            del self._pending[call_id]
            if not pending.future.done():
                pending.future.set_exception(refusal)
        else:
            self._write(pending.data)

    def _write(self, data: bytes) -> None:
        # The one way to send without yielding, which keeps calls in the order they were made.
        if self._socket:
            broadcast([self._socket], data)

    async def _sign_in(self) -> ClientConnection:
        url = self._url
        address = links.parse(url if isinstance(url, str) else await asyncio.to_thread(locate, url))
        socket, hello = None, greeting(self._hello)
        try:
            async with asyncio.timeout(20):
                options = address.dial_options()
                options["create_connection"] = partial(PatientClientConnection, address, hello)
                socket = await dial(address.endpoint, **options)
                await socket.send(hello)
                frames = await _next_frames(socket)
            welcome = decode_reply(self._hello, frames[0])
        except BaseException as error:
            if socket:
                socket.transport.abort()
            if isinstance(error, OSError | EOFError | ImportError | WebSocketException):
                raise address.unreachable(error) from None
            raise
        self.welcome = welcome
        return socket

    def _adopt(self, socket: ClientConnection) -> None:
        self._socket = socket
        unanswered = [pending for pending in self._pending.values() if pending.data]
        self.on_connect()
        for pending in unanswered:
            self._write(pending.data)
        if self._proving:
            self._proving.signed_in(self.welcome)

    async def _stay_connected(self) -> None:
        delays = backoff()
        try:
            while True:
                try:
                    if not self._socket:
                        self._adopt(await self._sign_in())
                    began = time.monotonic()
                    await self._listen()
                    if time.monotonic() - began > HEALTHY_SECONDS:
                        delays = backoff()
                    self.on_disconnect(_lost())
                except Refusal as cause:
                    self.on_disconnect(cause)
                    # A wrong certificate may be a captive portal, which passes.
                    if cause.code not in ("unreachable", "certificate_mismatch"):
                        self._ended = cause
                        return
                await asyncio.sleep(next(delays))
        finally:
            self._end(closed())

    async def _listen(self) -> None:
        assert self._socket
        try:
            while True:
                for frame in await _next_frames(self._socket):
                    self._receive(frame)
        except ConnectionClosed:
            pass
        except Exception:
            self._socket.transport.abort()  # or the relay would go on showing this member online
            raise
        finally:
            self._socket = None
            self._fail(_lost(), lambda pending: not pending.resend)

    def _receive(self, frame: Frame) -> None:
        if frame.id is None:
            if frame.event and (event := decode_event(frame.event)):
                self._take(event, frame.event)
            return
        pending = self._pending.pop(frame.id, None)
        if not pending or pending.future.done():
            return
        try:
            reply = revealed(decode_reply(pending.op, frame), frame.ok, self.keys)
        except Refusal as refusal:
            pending.future.set_exception(refusal)
            return
        if self.prover:
            self.prover.note_reply(pending.op, reply)
        pending.future.set_result(reply)
        if pending.then:
            pending.then(reply)

    def _take(self, event: Event, raw: Raw) -> None:
        if type(event) is Posted:
            if self.prover:
                self.prover.note_message(event.message)
            self._feeds.add(event.message)
        elif type(event) is ChannelLeft:
            self._feeds.end(event.channel)
        elif self._proving:
            self._proving.note(event)
        # Most events are new messages, which have nothing sealed in them yet.
        self.on_event(event if type(event) is Posted else revealed(event, raw, self.keys))

    def _end(self, cause: Refusal) -> None:
        self._ended = self._ended or cause
        self._fail(self._ended, lambda pending: True)

    def _fail(self, cause: Refusal, which: Callable[[_Pending], bool]) -> None:
        for call_id, pending in list(self._pending.items()):
            if which(pending):
                del self._pending[call_id]
                if not pending.future.done():
                    in_doubt = pending.op.writes and cause.code == "unreachable"
                    error = unconfirmed(pending.op, pending.key, cause) if in_doubt else cause
                    pending.future.set_exception(error)
                    pending.future.exception()  # nobody need be listening
        self._feeds.end_all()


async def _next_frames(socket: ClientConnection) -> list[Frame]:
    return decode_frames(compression.unpack(await socket.recv(decode=False)))


def _lost() -> Refusal:
    return Refusal("unreachable", "The connection to the relay was lost. Reconnecting.")
