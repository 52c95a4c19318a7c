"""Whether a turn may make a call that its tier does not allow."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from relay.errors import Refusal
from relay.protocol.decisions import AwaitDecision
from relay.protocol.events import Job
from relay.protocol.model import Decision
from relay.protocol.serving import AskApproval
from relay.text import encodable
from runner.harness.base import ToolCall, Verdict
from runner.serve.agent import Agent
from runner.serve.log import log
from runner.serve.turn.heartbeat import Heartbeat

RELAY_GRACE = 1


class Approvals:
    """One turn's. `lock` takes the workspace, which an allowed call may write."""

    def __init__(
        self, agent: Agent, job: Job, heartbeat: Heartbeat, lock: Callable[[], Awaitable[None]]
    ) -> None:
        self._agent = agent
        self._job = job
        self._heartbeat = heartbeat
        self._lock = lock
        self._subject = agent.about(job.request.channel, job.request.seq)
        self._allowed = allowed_calls(job)

    async def approve(self, call: ToolCall) -> Verdict:
        agent, job = self._agent, self._job
        tool, text = call.tool[:200], encodable(spell_out(call))
        if text in self._allowed:
            self._allowed.remove(text)
            return "allow"
        log(self._subject, f"asks its owner to allow a call to {tool}")
        self._heartbeat.report(f"waiting for its owner to allow {tool}")
        try:
            asked = await agent.client.call(AskApproval(job.delivery, job.fence, tool, text))
            decision = await self._decided(asked)
            if decision.answer == "allow":
                await self._lock()
        except Refusal as refusal:
            log(self._subject, f"could not ask, so the call is denied: {refusal.message}")
            return "deny"
        finally:
            self._heartbeat.report(tool)
        if decision.state == "pending":
            log(self._subject, "has no answer from its owner yet, and parks")
            return "not-yet"
        return "allow" if decision.answer == "allow" else "deny"

    async def _decided(self, asked: Decision) -> Decision:
        """The relay would count afresh after a reconnect, so the limit is kept here too."""
        seconds = self._agent.settings.approval_wait
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds + RELAY_GRACE):
                return await self._agent.client.call(
                    AwaitDecision(asked.channel, asked.seq, seconds)
                )
        return asked


def spell_out(call: ToolCall) -> str:
    """The whole call, as its owner is shown it and as an approval is matched."""
    if call.kind != "command":
        return f"{call.tool}: {call.arguments or call.subject}"
    notes = ", ".join(filter(None, ["outside the sandbox" * call.outside, call.arguments]))
    return f"{call.tool} ({notes}): {call.subject}" if notes else f"{call.tool}: {call.subject}"


def allowed_calls(job: Job) -> list[str]:
    """A turn that was cut off may have made them, and each approval is good once."""
    allowed = [one.call for one in job.decisions if one.call and one.answer == "allow"]
    return [] if job.continued else allowed
