"""Whether a turn may make a call that its tier does not allow."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import replace

from relay import kept
from relay.errors import Refusal
from relay.proofs import texts
from relay.protocol.decisions import AwaitDecision
from relay.protocol.events import Job
from relay.protocol.model import Decision
from relay.protocol.serving import AskApproval, WithdrawApproval
from relay.text import encodable
from runner.approvals import keeping, wording
from runner.harness.base import ToolCall, Turn, Verdict
from runner.serve.agent import Agent
from runner.serve.log import log
from runner.serve.turn.heartbeat import Heartbeat

RELAY_GRACE = 1


class Approvals:
    """One turn's. `lock` takes the workspace, which an allowed call may write."""

    _turn: Turn

    def __init__(
        self,
        agent: Agent,
        job: Job,
        terms: str,
        heartbeat: Heartbeat,
        lock: Callable[[], Awaitable[None]],
    ) -> None:
        self._agent = agent
        self._job = job
        self._terms = terms
        self._heartbeat = heartbeat
        self._lock = lock
        self._sandboxed = agent.harness.spec.sandbox
        self._subject = agent.about(job.request.channel, job.request.seq)
        self._allowed = allowed_calls(job)
        self._kept: set[str] = set()
        self.unheard: list[int] = []  # the decisions that it gave up waiting for
        # A program tries a host many times over, and the first answer stands for the turn.
        self._hosts: dict[str | None, Verdict] = {}
        self._denied = {one.call for one in job.decisions if one.answer == "deny"}

    def attach(self, turn: Turn) -> Turn:
        """The turn, asking here, and with the hosts that its owner has kept."""
        self._turn = turn
        self._kept = set(self._job.kept if self._may_keep() else ())
        return replace(turn, approve=self._approve, hosts=kept.hosts_in(sorted(self._kept)))

    def _may_keep(self) -> bool:
        return self._turn.from_owner and not self._turn.mixed

    async def _approve(self, call: ToolCall) -> Verdict:
        workspace, agent = self._turn.workspace, self._agent
        text = encodable(wording.spell_out(call, workspace, sandboxed=self._sandboxed))
        writable = agent.harness.folder, agent.settings.workspace, agent.settings.harness.party_home
        rule = await asyncio.to_thread(keeping.rule_for, call, workspace, writable)
        if rule in self._hosts:
            return self._hosts[rule]
        verdict: Verdict = "allow"
        if text in self._allowed:
            self._allowed.remove(text)
        elif call.kind in ("host", "server") and text in self._denied:
            verdict = "deny"  # these come again though the model has been told
        elif rule not in self._kept:
            verdict = await self._ask(call, text, rule if self._may_keep() else None)
        if call.kind == "host" and rule:
            self._hosts[rule] = verdict
        if verdict == "allow" and call.kind not in ("host", "search"):
            await self._lock()
            self._heartbeat.report(call.tool)
        return verdict

    async def _ask(self, call: ToolCall, text: str, rule: str | None) -> Verdict:
        client, job, tool = self._agent.client, self._job, call.tool[:200]
        summary = encodable(wording.summary(call, self._turn.workspace, sandboxed=self._sandboxed))
        log(self._subject, f"asks its owner to allow a call to {tool}")
        self._heartbeat.report(f"waiting for approval to use {tool}")
        try:
            ask = AskApproval(job.delivery, job.fence, tool, text, summary, rule or "")
            decision = await self._decided(
                asyncio.ensure_future(client.call(ask, terms=self._terms))
            )
        except Refusal as refusal:
            log(self._subject, f"could not ask, so the call is denied: {refusal.message}")
            return "deny"
        finally:
            self._heartbeat.report(tool)
        if decision.state == "pending":
            log(self._subject, "has no answer from its owner yet, and parks")
            self.unheard.append(decision.seq)
            return "not-yet"
        about = texts.call_digest(text, rule)
        if decision.answer and not self._agent.gate.checker.is_answered(
            self._terms, about, decision
        ):
            log(self._subject, "cannot prove that the answer is its owner's, so the call is denied")
            return "deny"
        if rule and decision.answer in kept.ALLOWING and decision.answer not in kept.ONCE:
            self._kept.add(rule)
        return "allow" if decision.answer in kept.ALLOWING else "deny"

    async def _decided(self, asking: asyncio.Future[Decision]) -> Decision:
        seconds = self._agent.settings.approval_wait
        try:
            asked = await asyncio.shield(asking)
            # The relay would count afresh after a reconnect, so the limit is kept here too.
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds + RELAY_GRACE):
                    wait = AwaitDecision(asked.channel, asked.seq, seconds)
                    return await self._agent.client.call(wait)
        except asyncio.CancelledError:  # by a steer, say. Left open, it would park the turn
            asking.add_done_callback(self._withdraw)
            raise
        return asked

    def _withdraw(self, asking: asyncio.Future[Decision]) -> None:
        if not (asking.cancelled() or asking.exception()):
            op = WithdrawApproval(self._job.delivery, self._job.fence, asking.result().seq)
            self._agent.client.submit(op).add_done_callback(_ignore_refusal)


def _ignore_refusal(reply: asyncio.Future[None]) -> None:
    """The turn is over, and its decisions have ended with it."""
    if not reply.cancelled():
        reply.exception()


def allowed_calls(job: Job) -> list[str]:
    """A turn that was cut off may have made them, and each approval is good once."""
    allowed = [one.call for one in job.decisions if one.call and one.answer in kept.ALLOWING]
    return [] if job.continued else allowed
