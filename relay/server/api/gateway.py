"""From frames to handlers and back: decoding, permissions, rates, idempotency, flushing."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import msgspec

import relay.server.api.ops  # noqa: F401 (fills the table)
from relay import limits
from relay.errors import Refusal
from relay.protocol import frames
from relay.protocol.frames import Frame, Op, Problem, encode
from relay.server.api import reviews
from relay.server.api.call import Call
from relay.server.api.operations import OPERATIONS, Operation
from relay.server.core import waiting
from relay.server.core.batch import Step
from relay.server.core.connection import Background, Session, Waiter, Waiting
from relay.server.core.room import Changes, Review, Room
from relay.server.output.announce import announce
from relay.server.work import deadlines, ledger
from relay.text import one_line

_READS_PER_WRITE = 10
_BACKGROUND_CALLS = 4
_RETRY_SECONDS = 5

_decode_call = msgspec.json.Decoder(frames.Call).decode
_decode_op = msgspec.json.Decoder(functools.reduce(operator.or_, OPERATIONS)).decode


class Gateway:
    """Feed it frames and timers; nothing is written to a session until `flush`."""

    def __init__(self, room: Room) -> None:
        self.room = room
        room.step = self.step
        self.step(lambda: deadlines.restart_clocks(room))

    def receive(self, session: Session, data: bytes) -> None:
        if session.closed:
            return
        call_id = None
        try:
            envelope = _decode_call(data)
            call_id = envelope.id
            op = _decode_op(envelope.do)
            operation = OPERATIONS[type(op)]
            self._check_rate(session, operation, len(data))
        except (ValueError, RecursionError, Refusal) as error:
            refusal = error if isinstance(error, Refusal) else _bad_request(error)
            self.step(lambda: self._refuse(session, call_id, refusal))
        else:
            refused = functools.partial(self._refuse, session, call_id)
            self._run(lambda: self._handle(session, envelope, operation, op), refused)

    def disconnect(self, session: Session) -> None:
        was_present = session.runner or session.observing or session.following or session.waiters
        # Two steps, because leaving must work even when the disk is full.
        self.step(lambda: self._leave(session))
        if was_present:
            self.step(lambda: self._record_leaving(session))

    def fire_timers(self) -> None:
        # A renewal in the open batch must move its deadline before any is looked at.
        self.room.batch.commit()
        for review in list(self.room.timers.take_due(self.room.host.tick())):
            self._run(
                functools.partial(self.room.review, *review),
                functools.partial(self._try_again, review),
            )

    def step(self, do: Callable[[], object]) -> None:
        self._run(do, lambda refusal: None)

    def flush(self) -> None:
        """Commit, then give each session all that is due to it in as few writes as may be."""
        room = self.room
        room.batch.commit()
        sessions, room.unflushed = room.unflushed, []
        for session in sessions:
            lines, session.outbox = session.outbox, []
            session.write(b"\n".join(lines))
        while room.hang_ups:
            room.hang_ups.pop().hang_up()

    def _run(self, do: Callable[[], object], refused: Callable[[Refusal], object]) -> None:
        room = self.room

        def whole() -> None:
            room.changes = Changes()
            do()
            reviews.settle(room)
            announce(room)

        room.batch.run(Step(whole, refused))

    def _try_again(self, review: Review, refusal: Refusal) -> None:
        self.room.review_in(_RETRY_SECONDS, *review)

    def _check_rate(self, session: Session, operation: Operation, size: int) -> None:
        rate = self.room.settings.rate
        if not (rate and session.member and operation.limited):
            return
        attendance, now = self.room.attendance[session.member.id], self.room.host.tick()
        writes = operation.request.writes
        rate *= 1 if writes else _READS_PER_WRITE
        cost = max(size / limits.BYTES_PER_WRITE, 1) if writes else 1
        if not (attendance.writes if writes else attendance.reads).take(rate, now, cost):
            raise Refusal(
                "rate_limited",
                f"Over the limit of {rate:g} {'short writes' if writes else 'reads'} a second. "
                "Nothing was done; wait a moment and try again.",
            )

    def _handle(
        self, session: Session, envelope: frames.Call, operation: Operation, op: Op[Any]
    ) -> None:
        if session.closed:
            return
        room, key = self.room, envelope.key if op.writes else None
        call = Call(room, session, key)
        if operation.keeps_key or not session.member:
            key = None
        elif key and (stored := self._earlier_reply(session, key, op)):
            self._reply(session, envelope.id, stored)
            return
        call.authorize(operation, op)

        def reply(value: Any) -> None:
            if isinstance(value, Refusal):
                self._refuse(session, envelope.id, value)
                return
            encoded = encode(value)
            if key and operation.needs_receipt(value):
                stamp = max(room.now(), room.latest_stamp)  # redaction relies on this
                room.store.write("keep_receipt", call.me.id, key, stamp, type(op).__name__, encoded)
            self._reply(session, envelope.id, encoded)

        result = operation.handler(call, op)
        if isinstance(result, Waiting):
            waiting.start(room, Waiter(session, envelope.id, result, reply))
        elif isinstance(result, Background):
            self._in_background(call, envelope.id, result, reply)
        else:
            reply(result)

    def _earlier_reply(self, session: Session, key: str, op: Op[Any]) -> bytes | None:
        assert session.member
        receipt = self.room.store.read("receipt", session.member.id, key).fetchone()
        if not receipt:
            return None
        if receipt[0] != type(op).__name__:
            raise Refusal("key_reused", "That key was used for something else. Use a new one.")
        if receipt[1] is None:
            raise Refusal("redacted", "That was done already, and has since been redacted.")
        return bytes(receipt[1])

    def _in_background(
        self, call: Call, call_id: int, job: Background, reply: Callable[[Any], None]
    ) -> None:
        session = call.session
        if session.in_background >= _BACKGROUND_CALLS:
            raise Refusal("rate_limited", "Too many slow calls at once. Wait for the others.")

        def finish(result: Any) -> None:
            if isinstance(result, Exception):
                raise result
            if not session.closed:
                reply(job.then(result))

        def done(result: Any) -> None:
            session.in_background -= 1
            self._run(lambda: finish(result), functools.partial(self._refuse, session, call_id))

        def start() -> None:
            session.in_background += 1
            self.room.host.in_thread("read", call.me, job.work, done)

        self.room.batch.after_commit(start)

    def _reply(self, session: Session, call_id: int, encoded: bytes) -> None:
        self.room.send([session], b'{"id":%d,"ok":%b}' % (call_id, encoded))

    def _refuse(self, session: Session, call_id: int | None, refusal: Refusal) -> None:
        room = self.room
        frame = encode(Frame(call_id, error=Problem(refusal.code, refusal.message)))
        room.send([session], frame)
        if not session.member or call_id is None:
            room.cut(session)

    def _leave(self, session: Session) -> None:
        room, member = self.room, session.member
        room.close(session)
        if not member:
            return
        attendance = room.attendance[member.id]
        room.store.put(attendance.sessions, session, None)
        attendance.last_seen = room.now()
        if session.is_live:
            attendance.last_sign = room.host.tick()
        for waiter in list(session.waiters.values()):
            waiting.stop(room, waiter)
        if attendance.serving is session:
            room.store.assign(attendance, "serving", None)
            room.changes.members.add(member.id)

    def _record_leaving(self, session: Session) -> None:
        room, member = self.room, session.member
        assert member
        room.store.update(member, last_seen=room.now())
        if session.runner and not room.attendance[member.id].serving:
            ledger.release_claims(room, member.id)
        room.stir(member.id)


def _bad_request(error: Exception) -> Refusal:
    text = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    if text.endswith("`$.op`"):
        return Refusal(
            "unknown_op", "This relay does not know that operation. Ask its operator to upgrade."
        )
    if too_long := re.fullmatch(r"Expected `(\w+)` of length <= (\d+) - at `\$\.(\w+).*", text):
        kind, most, field = too_long.groups()
        unit = "items" if kind == "array" else "characters"
        return Refusal("too_large", f"The limit for `{field}` is {most} {unit}. Shorten it.")
    return Refusal("bad_request", f"The relay cannot read that request: {one_line(text, 200)}.")
