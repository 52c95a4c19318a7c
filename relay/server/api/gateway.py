"""From frames to handlers and back: decoding, permissions, rates, idempotency, flushing."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

import relay.server.api.ops  # noqa: F401 (fills the table)
from relay import limits
from relay.errors import Refusal
from relay.protocol import frames
from relay.protocol.frames import Frame, Op, Problem, encode
from relay.protocol.session import Hello
from relay.server.api import followups, malformed, proving
from relay.server.api.call import Call
from relay.server.api.operations import OPERATIONS, Operation
from relay.server.core import waiting
from relay.server.core.batch import Unit
from relay.server.core.connection import Again, Background, Connection, Paused, Waiter, Waiting
from relay.server.core.room import Changes, Followup, Room
from relay.server.lifecycle import housekeeping
from relay.server.log import erasure, storage
from relay.server.output.announce import announce
from relay.server.work import (
    dispatch,
    presence,
)

_READS_PER_WRITE = 10
_BACKGROUND_CALLS = 4
_RETRY_SECONDS = 5
_MOST_PAUSES = 500  # or whoever keeps adding work could put off their own removal
_SMALL_FRAME = 2 * limits.KIB

_decode_call = msgspec.json.Decoder(frames.Call).decode
_decode_op = msgspec.json.Decoder(functools.reduce(operator.or_, OPERATIONS)).decode


class Gateway:
    """Feed it frames and timers; nothing is written to a connection until `flush`."""

    def __init__(self, room: Room) -> None:
        self.room = room
        room.run_unit = self.run_unit
        self.run_unit(lambda: housekeeping.restart_clocks(room))

    def receive(self, connection: Connection, data: bytes) -> None:
        if connection.closed:
            return
        call_id = None
        try:
            envelope = _decode_call(data)
            call_id = envelope.id
            op = _decode_op(envelope.do)
            operation = OPERATIONS[type(op)]
            self._check_rate(connection, operation, len(data))
        except (ValueError, RecursionError, Refusal) as error:
            refusal = error if isinstance(error, Refusal) else malformed.refusal(data, error)
            self.run_unit(lambda: self._refuse(connection, call_id, refusal))
        else:
            refused = functools.partial(self._refuse, connection, call_id)
            self._run(lambda: self._handle(connection, envelope, operation, op, len(data)), refused)

    def finish(self, connection: Connection) -> Iterator[None]:
        """Call while a connection is `paused`, before its next frame. Serve others at each step.

        A read's reply goes ahead of the events that came meanwhile, which may outdate parts of it.
        """
        self.flush()
        held: list[bytes] = []
        while paused := connection.paused:
            connection.is_held = paused.only_reads
            yield
            self.flush()
            held += connection.outbox
            connection.outbox, connection.is_held, connection.paused = [], False, None
            paused.go_on()
            self.flush()
        if held:
            self.room.send([connection], b"\n".join(held))

    def greet(self, connection: Connection, data: bytes) -> None:
        """Take a `hello` that came ahead of the first frame. Any refusal waits for that frame."""
        with suppress(ValueError, RecursionError):
            envelope = _decode_call(data)
            if type(op := _decode_op(envelope.do)) is Hello:
                operation = OPERATIONS[Hello]
                self.run_unit(lambda: self._handle(connection, envelope, operation, op, len(data)))

    def disconnect(self, connection: Connection) -> None:
        was_present = (
            connection.runner or connection.observing or connection.following or connection.waiters
        )
        # Two units, because leaving must work even when the disk is full.
        self.run_unit(lambda: self._leave(connection))
        if was_present:
            self.run_unit(lambda: self._record_leaving(connection))

    def fire_timers(self) -> None:
        # A renewal in the open batch must move its deadline before any is looked at.
        self.room.batch.commit()
        for followup in list(self.room.timers.take_due(self.room.host.tick())):
            self._run(
                functools.partial(self.room.schedule, *followup),
                functools.partial(self._try_again, followup),
            )

    def run_unit(self, do: Callable[[], object]) -> None:
        self._run(do, lambda refusal: None)

    def flush(self) -> None:
        """Commit, then give each connection all that is due to it in the fewest writes."""
        room = self.room
        room.batch.commit()
        connections, room.unflushed = room.unflushed, []
        for connection in connections:
            if connection.is_held:
                continue
            lines, connection.outbox = connection.outbox, []
            data = b"\n".join(lines)
            # On a slow link, large frames are of use one by one.
            for part in lines if len(data) > _SMALL_FRAME * len(lines) else (data,):
                connection.write(part)
        while room.hang_ups:
            room.hang_ups.pop().hang_up()

    def _run(self, do: Callable[[], object], refused: Callable[[Refusal], object]) -> None:
        room = self.room

        def whole() -> None:
            room.changes = Changes()
            do()
            followups.settle(room)
            announce(room)

        room.batch.run(Unit(whole, refused))

    def _try_again(self, followup: Followup, refusal: Refusal) -> None:
        self.room.schedule_in(_RETRY_SECONDS, *followup)

    def _check_rate(self, connection: Connection, operation: Operation, size: int) -> None:
        rate = self.room.settings.rate
        if not (rate and connection.member and operation.limited):
            return
        member, writes = connection.member, operation.request.writes
        rate *= 1 if writes else _READS_PER_WRITE
        cost = max(size / limits.BYTES_PER_WRITE, 1) if writes else 1
        # Runaway agents must not use up what their owner needs to see them and stop them.
        is_agent = member.is_agent or connection.is_machine
        apart = (writes, is_agent) if operation.priority == "essential" or not writes else ()
        bucket = self.room.rates[self.room.account_of(member), apart]
        if not bucket.take(rate, self.room.host.tick(), cost):
            raise Refusal(
                "rate_limited",
                f"Over the limit of {rate:g} {'short writes' if writes else 'reads'} a second, "
                "which an owner shares with their agents, and a guest with their org. "
                "Nothing was done; wait a moment and try again.",
            )

    def _handle(
        self,
        connection: Connection,
        envelope: frames.Call,
        operation: Operation,
        op: Op[Any],
        size: int,
        so_far: Any = None,
        pauses: int = 0,
    ) -> None:
        if connection.closed:
            return
        room, key = self.room, envelope.key if op.writes else None
        call = Call(room, connection, key)
        call.so_far, call.may_pause = so_far, pauses < _MOST_PAUSES
        call.proof = envelope.proof if connection.member and envelope.proof else None
        if operation.keeps_key or not connection.member or connection.is_machine:
            key = None
        elif key and connection.job:  # a reply that was built for another reader is not this one's
            key = f"{connection.job[0]}:{key}"
        if key and (stored := self._earlier_reply(connection, key, op)):
            self._reply(connection, envelope.id, stored)
            return
        call.authorize(operation, op)
        if operation.priority != "essential" and not operation.keeps_key:
            storage.check(room, call.me, operation.priority, size)

        member = connection.member
        at_work = member and member.is_agent and connection.is_live and not operation.passive
        if at_work and not op.waits:
            presence.note_call(room, call.me.id)

        def reply(value: Any) -> None:
            if isinstance(value, Refusal):
                self._refuse(connection, envelope.id, value)
                return
            if at_work and op.waits:  # not before: a wait that is killed leaves nobody there
                presence.note_call(room, call.me.id)
            encoded = encode(value)
            if key and operation.needs_receipt(value):
                self._keep_receipt(call, key, operation, encoded)
            self._reply(connection, envelope.id, encoded)

        result = operation.handler(call, op)
        if type(result) is Again:
            same_call = connection, envelope, operation, op, size
            do = functools.partial(self._handle, *same_call, result.so_far, pauses + 1)
            refused = functools.partial(self._refuse, connection, envelope.id)
            paused = Paused(lambda: self._run(do, refused), not (op.writes or operation.stores))
            room.store.assign(connection, "paused", paused)
            return
        if call.proof and not isinstance(result, Refusal):
            proving.keep(call, op, result, call.proof)
        if isinstance(result, Waiting):
            waiting.start(room, Waiter(connection, envelope.id, result, reply, key))
        elif isinstance(result, Background):
            self._in_background(call, envelope.id, result, reply)
        else:
            reply(result)

    def _keep_receipt(self, call: Call, key: str, operation: Operation, reply: bytes) -> None:
        # What is essential is never refused for space, so it must not be a way to take up more.
        is_essential = operation.priority == "essential"
        if not (is_essential and storage.shortage(self.room, call.me, "ordinary", len(reply))):
            name = operation.request.__name__
            erasure.keep_receipt(self.room, call.me, key, name, reply, call.quoted)

    def _earlier_reply(self, connection: Connection, key: str, op: Op[Any]) -> bytes | None:
        assert connection.member
        receipt = self.room.store.read("receipt", connection.member.id, key).fetchone()
        if not receipt:
            return None
        if receipt[0] != type(op).__name__:
            raise Refusal("key_reused", "That key was used for something else. Use a new one.")
        if receipt[1] is None:
            raise Refusal("redacted", "That was done already, and its text has since been erased.")
        return bytes(receipt[1])

    def _in_background(
        self, call: Call, call_id: int, job: Background, reply: Callable[[Any], None]
    ) -> None:
        connection = call.connection
        if connection.in_background >= _BACKGROUND_CALLS:
            raise Refusal("rate_limited", "Too many slow calls at once. Wait for the others.")

        def finish(result: Any) -> None:
            if isinstance(result, Exception):
                raise result
            if not connection.closed:
                reply(job.then(result))

        def done(result: Any) -> None:
            connection.in_background -= 1
            self._run(lambda: finish(result), functools.partial(self._refuse, connection, call_id))

        def start() -> None:
            connection.in_background += 1
            self.room.host.in_thread("read", call.me, job.work, done)

        self.room.batch.after_commit(start)

    def _reply(self, connection: Connection, call_id: int, encoded: bytes) -> None:
        self.room.send([connection], b'{"id":%d,"ok":%b}' % (call_id, encoded))

    def _refuse(self, connection: Connection, call_id: int | None, refusal: Refusal) -> None:
        room = self.room
        frame = encode(Frame(call_id, error=Problem(refusal.code, refusal.message, refusal.next)))
        room.send([connection], frame)
        if not connection.member or call_id is None:
            room.cut(connection)

    def _leave(self, connection: Connection) -> None:
        room, member = self.room, connection.member
        room.close(connection)
        if not member or connection.is_machine:
            return
        attendance = room.attendance[member.id]
        room.store.put(attendance.connections, connection, None)
        attendance.last_seen = room.now()
        if connection.is_live:
            attendance.last_sign = room.host.tick()
        elif connection.runner:
            attendance.last_call = None
        for waiter in list(connection.waiters.values()):
            waiting.stop(room, waiter)
        if attendance.serving is connection:
            room.store.assign(attendance, "serving", None)
            room.changes.members.add(member.id)

    def _record_leaving(self, connection: Connection) -> None:
        room, member = self.room, connection.member
        assert member
        room.store.update(member, last_seen=room.now())
        if connection.runner and not room.attendance[member.id].serving:
            dispatch.release_claims(room, member.id)
            presence.note_runner(room, member.id)
        room.refresh(member.id)
