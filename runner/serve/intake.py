"""Holding one agent at the relay, and taking the jobs that it is pushed."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from typing import Any

from relay.advice.shell import SHELL
from relay.errors import Refusal
from relay.protocol.events import Event, Job, Replaced, Steered, StopJob
from relay.protocol.serving import Serve, Serving
from runner.serve import recovery
from runner.serve.agent import Agent
from runner.serve.log import log
from runner.serve.steps import spool
from runner.serve.turn.attempt import Attempt
from runner.serve.turn.steers import settle_if_taken

SERVE_AGAIN_AFTER = 2
MOST_SLOTS = 64


class Intake:
    """`on_change` runs whenever `failure`, `draining`, `working` or `busy` may have changed."""

    def __init__(self, agent: Agent, slots: int, on_change: Callable[[], object]) -> None:
        self.agent = agent
        self.failure: BaseException | None = None
        self.draining = False
        self.has_served = False  # the relay has agreed at least once
        self._slots = slots
        self._on_change = on_change
        self._replaced = False
        self._online = True
        self._attempts: dict[tuple[int, int], Attempt] = {}
        self._settling: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        client = agent.client
        client.on_event, client.on_connect = self._on_event, self._on_connect
        client.on_disconnect = self._on_disconnect
        agent.sessions.on_awaiting = self._announce
        self._spawn(client.wait_ended())
        self._announce()

    @property
    def working(self) -> bool:
        """A turn is running."""
        return not all(attempt.over for attempt in self._attempts.values())

    @property
    def busy(self) -> bool:
        """A turn is running, or its outcome is not yet with the relay."""
        return bool(self._attempts)

    def drain(self) -> None:
        """Take no more work, and give back what has not started."""
        if not self.draining:
            self.draining = True
            self._announce()
            for attempt in self._attempts.values():
                if not attempt.started:
                    attempt.stop("shutdown")

    def stop(self) -> None:
        self.drain()
        for attempt in self._attempts.values():
            attempt.stop("shutdown")

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.failure = self.failure or error
            self._on_change()

    def _on_connect(self) -> None:
        self._online = True
        log(self.agent.name, "reconnected")
        self._announce()
        self._renew_all()

    def _on_disconnect(self, cause: Refusal) -> None:
        if self._online:
            self._online = False
            log(self.agent.name, f"is cut off: {SHELL.explain(cause)}")

    def _announce(self) -> None:
        if self._replaced:
            return
        agent = self.agent
        # A turn that waits for a person must not keep other threads waiting.
        slots = self._slots + agent.sessions.awaiting_people
        agent.gate.announce()
        serve = Serve(
            home=agent.journal.id,
            instance=agent.instance.id,
            host=os.uname().nodename,
            sandboxed=agent.harness.spec.sandbox,
            slots=0 if self.draining else min(slots, MOST_SLOTS),
            channels=list(agent.settings.channels),
            takeover=agent.settings.takeover and not self.has_served,
            again=self.has_served,
        )
        reply = agent.client.submit(serve, then=self._on_serving, resend=False)
        reply.add_done_callback(self._check_serving)

    def _check_serving(self, reply: asyncio.Future[Serving]) -> None:
        refusal = reply.exception()
        if not isinstance(refusal, Refusal) or refusal.code in ("unreachable", "closed"):
            return
        if refusal.is_temporary:
            asyncio.get_running_loop().call_later(SERVE_AGAIN_AFTER, self._announce)
        elif self.has_served and refusal.code != "not_signed_in":
            self._give_way(f"can no longer serve: {SHELL.explain(refusal)}")
        else:
            self.failure = self.failure or refusal
            self._on_change()

    def _on_serving(self, serving: Serving) -> None:
        agent = self.agent
        agent.profile.announce()
        if serving.lease_seconds != agent.lease_seconds:
            agent.lease_seconds = serving.lease_seconds
            self._renew_all()
        if not self.has_served:
            self.has_served = True
            log(agent.name, _describe(agent, self._slots))
            agent.settings.on_serving(agent.name)
            self._on_change()
        leases = serving.unsettled
        others = agent.journal.instances() | spool.instances(agent)
        others |= {lease.instance for lease in leases}
        for other in others - self._settling - {agent.instance.id}:
            self._settling.add(other)
            self._spawn(self._settle(other, serving))
        for lease in leases:
            running = (lease.delivery, lease.fence) in self._attempts
            if lease.instance == agent.instance.id and not running:
                self._spawn(recovery.settle_unjournaled(agent, lease))

    async def _settle(self, instance: str, serving: Serving) -> None:
        leases = [lease for lease in serving.unsettled if lease.instance == instance]
        await recovery.settle_instance(self.agent, instance, leases)
        self._settling.discard(instance)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Job):
            self._take(event)
        elif isinstance(event, Steered):
            if attempt := self._attempts.get((event.delivery, event.fence)):
                attempt.steers.offer(event)
        elif isinstance(event, StopJob):
            if attempt := self._attempts.get((event.delivery, event.fence)):
                attempt.stop("cancelled")
        elif isinstance(event, Replaced):
            self._give_way(f"is now served from {event.host}")
        else:
            self.agent.gate.note(event)

    def _take(self, job: Job) -> None:
        if (job.delivery, job.fence) in self._attempts:
            return
        if job.was_steer and settle_if_taken(self.agent, job):
            return
        for earlier in self._attempts.values():
            if earlier.job.delivery == job.delivery:
                earlier.stop("cancelled")
        steered = [one.steers for one in self._attempts.values() if one.steers.was_offered(job)]
        attempt = self._attempts[job.delivery, job.fence] = Attempt(self.agent, job, steered)
        if self.draining:
            attempt.stop("shutdown")
        self._spawn(self._attend(attempt))

    async def _attend(self, attempt: Attempt) -> None:
        try:
            await attempt.run(self._changed_while_draining)
        finally:
            del self._attempts[attempt.job.delivery, attempt.job.fence]
            self._changed_while_draining()

    def _changed_while_draining(self) -> None:
        if self.draining:
            self._on_change()

    def _give_way(self, why: str) -> None:
        if not self._replaced:
            self._replaced = True
            log(self.agent.name, f"{why}; leaving{' after its turn' if self.working else ''}")
            self.drain()
            self._on_change()

    def _renew_all(self) -> None:
        for attempt in self._attempts.values():
            attempt.heartbeat.beat()


def _describe(agent: Agent, slots: int) -> str:
    settings = agent.settings
    channels = ", ".join(f"#{name.lstrip('#')}" for name in settings.channels) or "all its channels"
    place = f"{'worktrees of ' if settings.worktree else ''}{settings.workspace}"
    access = f"up to {settings.harness.access}" if agent.harness.spec.sandbox else "with no sandbox"
    at_once = f", {slots} turns at once" if slots > 1 else ""
    return f"is serving {channels} with {settings.harness.runner} in {place}, {access}{at_once}"
