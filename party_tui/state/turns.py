"""The steps of the requests that a face shows, kept current."""

import asyncio
from collections.abc import Callable, Iterator

from party_tui.state.room import Room
from relay.client import Client
from relay.errors import Refusal
from relay.protocol import events
from relay.protocol.model import Delivery, Message
from relay.protocol.work import Story, Why
from relay.steps.reader import StepReader
from relay.steps.transcript import Entry, Transcript

_RUNNING = ("running", "uncertain")
_MOST_TAILS = 40
_RECENT = 50  # messages
_TAIL_ENTRIES = 400
# Each tail rests this long for every other one, so that many cost no more than a few.
_REST = 0.01


class Turn:
    """One delivery's steps, from all of its turns.

    It is `loaded` once it has caught up, and has `ended` when no more will come. Unless it is
    `private` it holds only tools' names and times. `problem` says why it is not whole.
    """

    def __init__(self, reader: StepReader) -> None:
        self.reader = reader
        self.transcript = Transcript()
        self.loaded = False
        self.failure: Refusal | None = None
        self.task: asyncio.Task[None] | None = None
        self.viewers = 0

    @property
    def delivery(self) -> Delivery:
        return self.reader.delivery

    @property
    def ended(self) -> bool:
        return self.reader.ended

    @property
    def private(self) -> bool:
        return self.reader.private and not self.reader.problem

    @property
    def problem(self) -> Refusal | None:
        return self.failure or self.reader.problem

    @property
    def remark(self) -> str:
        """What to say above or in place of its entries, if anything. A `problem` comes first."""
        return self.reader.remark(is_empty=not self.transcript.entries) if self.loaded else ""

    def stop(self) -> None:
        if self.task:
            self.task.cancel()


def told_since(room: Room, turn: Turn) -> Iterator[tuple[Message, Delivery]]:
    """The replies to its request, for its agent, that it has not taken. No step shows those."""
    request = turn.delivery
    for message in room.here.log.messages[-_RECENT:]:
        for each in message.deliveries if message.reply_to == request.seq else ():
            if each.to == request.to and each.wakes and each.steer != "taken":
                yield message, each


class Turns:
    """`on_change` is told whose steps, or whose delivery, have changed."""

    def __init__(self, client: Client, on_change: Callable[[Delivery], object]) -> None:
        self._client = client
        self._on_change = on_change
        self._open: dict[int, Turn] = {}
        self._tails: dict[int, Turn] = {}

    def tail(self, delivery: Delivery, count: int = 3) -> list[Entry]:
        """The last few steps of a running request. Asking starts them coming."""
        if delivery.state not in _RUNNING or not delivery.wakes:
            return []
        if delivery.id not in self._tails and len(self._tails) < _MOST_TAILS:
            self._tails[delivery.id] = self._start(delivery, tail=True)
        turn = self._tails.get(delivery.id)
        return turn.transcript.latest(count) if turn else []

    def open(self, delivery: Delivery) -> Turn:
        """All of its steps, whether it runs or has ended. `close` it once for each `open`."""
        if delivery.id not in self._open:
            self._open[delivery.id] = self._start(delivery, tail=False)
        self._open[delivery.id].viewers += 1
        return self._open[delivery.id]

    def close(self, turn: Turn) -> None:
        turn.viewers -= 1
        if turn.viewers <= 0 and self._open.get(turn.delivery.id) is turn:
            self._open.pop(turn.delivery.id).stop()

    def close_all(self) -> None:
        self.drop_tails()
        while self._open:
            self._open.popitem()[1].stop()

    def drop_tails(self) -> None:
        """For another channel, or after a gap in the events: those in view are asked for anew."""
        while self._tails:
            self._tails.popitem()[1].stop()

    def catch_up(self) -> None:
        """After a gap in the events: an open one may have ended, or been retried or erased."""

        def arrived(stories: list[Story]) -> None:
            for story in stories:
                self.apply(events.DeliveryChanged(story))

        for turn in self._open.values():
            why = Why(turn.delivery.channel, turn.delivery.seq)
            asked = self._client.submit(why, then=arrived, resend=False)
            asked.add_done_callback(asyncio.Future.exception)  # the next connection asks again

    def apply(self, event: events.Event) -> None:
        match event:
            case events.DeliveryChanged(delivery):
                if delivery.state not in _RUNNING and delivery.id in self._tails:
                    self._tails.pop(delivery.id).stop()
                if turn := self._open.get(delivery.id):
                    turn.reader.delivery = delivery
                    self._read_on(turn)  # it may have been retried
                    self._on_change(delivery)
            case events.Posted(message) if message.redacts:
                for turn in self._open.values():
                    self._read_on(turn)

    def _start(self, delivery: Delivery, *, tail: bool) -> Turn:
        turn = Turn(StepReader(self._client.keys, delivery, tail=tail))
        turn.task = asyncio.create_task(self._follow(turn, tail=tail))
        return turn

    def _read_on(self, turn: Turn) -> None:
        if turn.task and turn.task.done():
            turn.task = asyncio.create_task(self._follow(turn, tail=False))

    async def _follow(self, turn: Turn, *, tail: bool) -> None:
        reader = turn.reader
        while True:
            try:
                steps = reader.take(await self._client.call(reader.request()))
            except Refusal as refusal:
                turn.failure = refusal
                self._on_change(turn.delivery)
                return
            if reader.erased:
                turn.transcript = Transcript()
            elif tail and len(turn.transcript.entries) > _TAIL_ENTRIES:
                turn.transcript.forget_all_but(_TAIL_ENTRIES // 10)
            turn.transcript.add(steps)
            turn.loaded, turn.failure = turn.loaded or not reader.more, None
            self._on_change(turn.delivery)
            if reader.ended:
                return
            if tail and steps and not reader.more:
                await asyncio.sleep(_REST * (len(self._tails) - 1))
