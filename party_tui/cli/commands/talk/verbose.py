"""`party ask --verbose`: each recipient's steps, on standard error, during the wait."""

from __future__ import annotations

import sys
import threading
import time
from argparse import Namespace
from contextlib import suppress
from typing import Self

from party_tui.cli.framework import advice, output, steps
from relay import wording
from relay.actions import options, turns
from relay.errors import Refusal
from relay.protocol.model import OPEN_STATES, Answer, Delivery, Message
from relay.steps.format import Step
from relay.steps.reader import StepReader
from relay.transport.blocking import BlockingClient
from runner.identity.home import Home

_LAST_STEPS = 10  # seconds for which those that an answer overtook are waited for


class Watchers:
    """Each has a thread and a connection, since a blocking client makes one call at a time."""

    def __init__(self, client: BlockingClient, args: Namespace) -> None:
        self._client = client
        self._args = args
        self._watching: dict[int, tuple[BlockingClient, threading.Thread]] = {}
        self._printing = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        for client, _ in self._watching.values():
            client.close()
        for _, thread in self._watching.values():
            thread.join(1)

    def start(self, request: Message) -> None:
        wanted = options.requests(request) if self._client.welcome.job is None else []
        login = Home().acting(self._args.as_name)
        for delivery in wanted:
            label = f"{wording.short(delivery.to, request.sender)}:" * (len(wanted) > 1)
            client = login.connect()
            thread = threading.Thread(
                target=self._watch, args=(client, delivery, label), daemon=True
            )
            self._watching[delivery.id] = client, thread
            thread.start()

    def finish(self, answers: list[Answer]) -> None:
        deadline = time.monotonic() + _LAST_STEPS
        for answer in answers:
            if answer.state not in OPEN_STATES and answer.id in self._watching:
                self._watching[answer.id][1].join(max(deadline - time.monotonic(), 0))

    def _watch(self, client: BlockingClient, delivery: Delivery, label: str) -> None:
        reader, unfinished = StepReader(client.keys, delivery), ""

        def write(text: str) -> None:
            """Among several turns, only whole lines."""
            nonlocal unfinished
            text = unfinished + text
            end = text.rfind("\n") + 1 if label else len(text)
            unfinished = text[end:]
            with self._printing:
                print(text[:end], end="", file=sys.stderr, flush=True)

        def emit(found: list[Step]) -> None:
            each = (one for step in steps.joined(found) for one in steps.objects(step))
            write("".join(f"{output.as_json(one | {'to': delivery.to})}\n" for one in each))

        printer = steps.Printer(write, whole=False, label=label)
        with suppress(Refusal, OSError):  # the wait for the answers reports a lost relay
            try:
                show = emit if self._args.json else printer.print
                client.run(turns.read(reader, show, follow=True))
            finally:
                printer.end()
            if reader.problem:
                output.advise(self._args, advice.explain(reader.problem))
