"""Keeping a job's lease, and telling the room what its turn is doing."""

import asyncio
from collections.abc import Callable

from relay.errors import Refusal
from relay.protocol.events import Job
from relay.protocol.serving import Renew
from relay.steps import activity
from relay.text import encodable, one_line
from runner.serve.agent import Agent

LONGEST_SILENCE = 15
ACTIVITY_GAP = 0.5


class Heartbeat:
    def __init__(self, agent: Agent, job: Job, on_lost: Callable[[], object]) -> None:
        self._agent = agent
        self._job = job
        self._on_lost = on_lost
        self._loop = asyncio.get_running_loop()
        self.activity: str | None = None
        self._public: str | None = None
        self._sealed: bytes | None = None
        self._reported_at = -ACTIVITY_GAP
        self._stopped = False
        self._timer = self._loop.call_later(self._interval(), self.beat)

    def report(self, public: str, private: str = "") -> None:
        """The room sees `public`, such as a tool's name. `private` is sealed for the owner."""
        line = one_line(encodable(f"{public}: {private}" if private.strip() else public), 200)
        if line == self.activity or self._stopped:
            return
        self.activity, self._public = line, one_line(encodable(public), 200)
        self._sealed = None
        due = self._reported_at + ACTIVITY_GAP
        if due < self._timer.when():
            self._timer.cancel()
            self._timer = self._loop.call_at(due, self.beat)

    def report_end(self, tool: str, subject: str, *, failed: bool) -> None:
        """Or a call would seem to run for as long as the model thinks after it."""
        if self._public != tool:  # something else was reported meanwhile
            return
        if failed:  # it may not have run at all
            self.report("working")
        else:
            self.report(f"finished {tool}", subject)

    def beat(self) -> None:
        if self._stopped:
            return
        self._timer.cancel()
        self._timer = self._loop.call_later(self._interval(), self.beat)
        self._reported_at = self._loop.time()
        keys = self._agent.client.keys
        if keys and self.activity and self.activity != self._public and not self._sealed:
            self._sealed = activity.seal(keys, self.activity)
        job = self._job
        renew = Renew(job.delivery, job.fence, tool=self._public, sealed=self._sealed)
        self._agent.client.submit(renew, resend=False).add_done_callback(self._renewed)

    def stop(self) -> None:
        self._stopped = True
        self._timer.cancel()

    def _interval(self) -> float:
        return min(LONGEST_SILENCE, self._agent.lease_seconds / 3.6)

    def _renewed(self, reply: asyncio.Future[None]) -> None:
        # Only the relay's word ends a turn: silence may be a laptop's sleep or a restart.
        if isinstance(error := reply.exception(), Refusal) and error.code == "lease_lost":
            self._on_lost()
