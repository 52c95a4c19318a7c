"""Getting a turn's outcome to the relay, whatever has happened to the relay meanwhile."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from relay import wording
from relay.errors import Refusal
from relay.protocol.chat import Send
from relay.protocol.model import OPEN_STATES, Delivery
from relay.protocol.serving import Finish
from relay.transport import transfer
from relay.transport.retry import backoff
from runner.serve.agent import Agent
from runner.serve.log import log
from runner.serve.turn.recording import Recording

R = TypeVar("R")

DID_NOT_RUN = frozenset({"unstarted", "nothing", "held"})


async def insist(subject: str, call: Callable[[], Awaitable[R]]) -> R:
    """Repeat a call for as long as the relay's trouble is of a kind that passes."""
    logged = False
    for delay in backoff():
        try:
            return await call()
        except Refusal as refusal:
            if not refusal.is_temporary:
                raise
            if not logged:
                log(subject, f"will keep trying: {refusal.message}")
                logged = True
        await asyncio.sleep(delay)
    raise AssertionError("backoff never ends")


async def post(
    agent: Agent, finish: Finish, entry: int | None, channel: str, seq: int
) -> Delivery | None:
    """Tell the relay, and then settle the journal's `entry`. If cancelled, that stays."""
    subject = agent.about(channel, seq)
    delivery, recording = None, Recording(agent, entry) if entry else None
    terms = ""
    with suppress(Refusal):  # the outcome matters more
        terms = agent.gate.checker.note_outcome(agent.lease(entry), finish) if entry else ""
    try:
        if recording:
            finish = await insist(subject, partial(recording.add_to, finish, channel, seq))
        delivery = await insist(subject, lambda: _finish(agent, finish, terms))
        log(subject, _fate(delivery, finish))
    except Refusal as refusal:
        if refusal.code in ("closed", "not_signed_in"):
            return None  # the next runner of this home finds it in the journal
        log(subject, f"could not be finished: {refusal.message}")
        if finish.body:
            await _rescue(agent, finish, channel, seq)
    if recording:
        recording.discard()
    with suppress(Refusal):
        if entry:
            agent.journal.settle(entry, ran=finish.outcome not in DID_NOT_RUN)
        if agent.harness.spec.sessions and not (delivery and delivery.state in OPEN_STATES):
            agent.sessions.close_work(finish.delivery)
    return delivery


async def _finish(agent: Agent, finish: Finish, terms: str) -> Delivery:
    body, files = await agent.client.run(transfer.fit_answer(finish.body, finish.delivery))
    return await agent.client.call(replace(finish, body=body, files=files), terms=terms)


async def _rescue(agent: Agent, finish: Finish, channel: str, seq: int) -> None:
    """Post an answer whose request the relay has lost; failing that, keep it in a file."""
    subject = agent.about(channel, seq)
    text = f"(An answer to a request that the relay no longer has.)\n\n{finish.body}"
    key = f"{agent.journal.id}-{finish.delivery}-{finish.fence}"

    async def send() -> None:
        body, files = await agent.client.run(transfer.fit_answer(text))
        await agent.client.call(Send(channel, body, literal=True, files=files), key=key)

    try:
        await insist(subject, send)
        log(subject, "its answer was posted as a message of its own")
    except Refusal:
        folder = agent.journal.folder / "unposted"
        path = transfer.save(folder, f"{channel}-{seq}.md", finish.body.encode())
        log(subject, f"its answer is kept in {path}")


def _fate(delivery: Delivery, finish: Finish) -> str:
    parts = wording.fate(delivery, time.time())
    # A command's standard error may repeat its request.
    if finish.detail and delivery.reason == finish.reason != "command_failed":
        parts.append(finish.detail)
    return ", ".join(parts)
