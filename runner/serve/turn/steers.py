"""Handing a running turn what its asker or its owner adds, once at most."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import starmap

from relay.errors import Refusal
from relay.protocol.events import Job, Steered
from relay.protocol.model import TIERS, Message
from relay.protocol.steps import ReportSteer
from runner.harness.steering import Steer, Steering
from runner.serve.agent import Agent
from runner.serve.log import log
from runner.serve.settings import tier_for
from runner.serve.turn import prompt
from runner.trust.assessment import Pass, Unproved


class Steers:
    """One turn's. One that it has not taken when it ends stays with the relay."""

    def __init__(self, agent: Agent, job: Job, on_taken: Callable[[Message], object]) -> None:
        self.steering = Steering()
        self.closed = asyncio.Event()
        self._agent = agent
        self._job = job
        self._is_checked = False
        self._on_taken = on_taken
        self._offered: dict[str, Pass] = {}
        self._marks: dict[str, str] = {}
        self._session = ""

    def open(self, checked: Job) -> None:
        self._job, self._is_checked = checked, True

    def close(self) -> None:
        self.steering.close()
        self._is_checked = False
        self._agent.gate.steering -= {one.request for one in self._offered.values()}
        self.closed.set()

    def was_offered(self, job: Job) -> bool:
        return str(job.delivery) in self._offered

    def note_session(self, cli_id: str) -> None:
        if cli_id != self._session:
            self._session = cli_id
            for id in self._offered:
                self._journal_offer(id)

    def offer(self, event: Steered) -> None:
        steer = event.steer
        agent, id = self._agent, str(steer.delivery)
        if id in self._offered:
            if agent.journal.took_steer(steer.request):
                _report(agent, steer, taken=True)
            return
        was_known = agent.journal.took_steer(steer.request)
        if settle_if_taken(agent, steer):
            if not was_known:
                self._on_taken(steer.request)
            return
        checked = agent.gate.check_steer(event) if self._is_checked else None
        if not (checked and agent.harness.spec.steering and self._may_steer(checked[0].job)):
            _report(self._agent, steer, taken=False)
            return
        passed, now = checked
        self._offered[id], self._marks[id] = passed, prompt.new_mark()
        agent.gate.steering.add(passed.request)
        text = prompt.steer(passed.job.request, self._job.request, self._marks[id])
        self._journal_offer(id)
        self.steering.offer(Steer(id, text, now))

    def _journal_offer(self, id: str) -> None:
        with suppress(Refusal):
            if self._session:
                steer = self._offered[id].job
                self._agent.journal.mark_steer_offered(steer, self._session, self._marks[id])

    def note_taken(self, id: str) -> None:
        agent = self._agent
        if passed := self._offered.get(id):
            steer, request = passed.job, self._job.request
            with suppress(Refusal):  # the relay may still hear of it
                agent.journal.mark_steer_taken(steer)
            with suppress(Refusal, Unproved):
                agent.gate.start(passed, f"steer:{passed.request}", "ended")
            log(agent.about(request.channel, request.seq), f"took steer {steer.request.seq}")
            _report(agent, steer, taken=True)
            self._on_taken(steer.request)

    def _may_steer(self, steer: Job) -> bool:
        """Whoever sent it could have started this very turn."""
        agent, job, message = self._agent, self._job, steer.request
        if (message.channel, message.reply_to) != (job.request.channel, job.request.seq):
            return False
        if not (steer.own or message.sender == job.request.sender) or (job.own and not steer.own):
            return False
        ceiling, sandboxed = agent.settings.harness.access, agent.harness.spec.sandbox
        try:
            theirs, ours = (tier_for(one, ceiling, sandboxed=sandboxed) for one in (steer, job))
        except Refusal:
            return False
        return TIERS.index(theirs) >= TIERS.index(ours)


def settle_if_taken(agent: Agent, steer: Job) -> bool:
    """The relay may not have heard of it, and if its turn was ended just then, nor have we."""
    journal = agent.journal
    taken = journal.took_steer(steer.request)
    if not taken and any(starmap(agent.harness.has_heard, journal.offers_of_steer(steer.request))):
        taken = True
        with suppress(Refusal):
            journal.mark_steer_taken(steer)
    if taken:
        _report(agent, steer, taken=True)
    return taken


def _report(agent: Agent, steer: Job, *, taken: bool) -> None:
    reply = agent.client.submit(ReportSteer(steer.delivery, taken))
    reply.add_done_callback(lambda _: reply.exception())
