"""One job, from the relay's offer to the relay's receipt for its outcome."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from msgspec.structs import replace

from relay.errors import Refusal
from relay.protocol.events import Job
from relay.protocol.model import Message
from relay.protocol.serving import Begin, Finish
from relay.protocol.session import new_secret
from runner.harness.base import Tier, Turn
from runner.harness.steps import Status, SteerTaken, Step, ToolResult, ToolUse
from runner.serve.agent import Agent
from runner.serve.log import log
from runner.serve.settings import tier_for
from runner.serve.steps.recorder import Recorder
from runner.serve.steps.spool import Spool
from runner.serve.turn import endings
from runner.serve.turn.approvals import Approvals, allowed_calls
from runner.serve.turn.endings import Cause
from runner.serve.turn.heartbeat import Heartbeat
from runner.serve.turn.posting import insist, post
from runner.serve.turn.preparation import Preparation
from runner.serve.turn.recording import Recording, may_write
from runner.serve.turn.steers import Steers, settle_if_taken
from runner.trust.assessment import Pass, Unproved

# A runner that was suspended finds the deadline and the finished answer waiting together.
LAST_WORD = 0.05
LAST_WORD_AT_DEADLINE = 0.5  # a machine that has just woken is busy, and here nobody is waiting


class Attempt:
    """`steered` are of the turns that were offered this job as a steer, and may yet take it."""

    def __init__(self, agent: Agent, job: Job, steered: Sequence[Steers]) -> None:
        self.job = job
        self._steered = steered
        self.heartbeat = Heartbeat(agent, job, lambda: self.stop("cancelled"))
        self.started = False  # the harness has been handed the turn
        self.over = False  # its outcome is known, and saved if it had started
        self._agent = agent
        self._subject = agent.about(job.request.channel, job.request.seq)
        self.steers = Steers(agent, job, self._on_steer)
        self._steps = Recorder(agent.client, job, self._steps_refused, Spool(agent, job))
        self._prepared: Preparation | None = None
        self._entry: int | None = None
        self._recording: Recording | None = None
        self._approvals: Approvals | None = None
        self._last_call: ToolUse | None = None
        self._only_read = agent.harness.spec.tells_every_call
        self._began = 0.0
        self._cause: Cause | None = None
        self._scope: asyncio.Timeout | None = None

    def stop(self, cause: Cause) -> None:
        """End the turn, if it is not over. The relay is still told how it went."""
        if not self._cause:
            self._cause = cause
            if self._scope:
                last_word = LAST_WORD_AT_DEADLINE if cause == "timeout" else LAST_WORD
                grace = last_word if self.started else 0
                self._scope.reschedule(asyncio.get_running_loop().time() + grace)

    async def run(self, on_over: Callable[[], object]) -> None:
        try:
            await self._run(on_over)
            await self._steps.drain()
        finally:
            self._steps.put_by()

    async def _run(self, on_over: Callable[[], object]) -> None:
        agent, job = self._agent, self.job
        try:
            with ExitStack() as cleanup:
                finish = await self._outcome(cleanup)
                if not self.job.own and endings.is_for_the_owner_only(finish):
                    self._warn(f"cause, not shown to the asker: {finish.detail}")
                    finish.detail = endings.SEE_THE_LOG
                self.steers.close()
                self._steps.close()
                if self.started:
                    finish.seconds = time.monotonic() - self._began
                    self._steps.put_by()  # an outcome that outlasts a kill must have its steps
                    self._save(finish)
                if self._recording:
                    # A turn that was stopped may have made a call that was not heard of.
                    only_read = self._only_read and finish.outcome == "done"
                    await self._recording.end(only_read=only_read)
            self.over = True
            on_over()
            delivery = await post(agent, finish, self._entry, job.request.channel, job.request.seq)
            if delivery and self._prepared and (session := self._prepared.session):
                session.memory.note_shown(filter(None, [delivery.answer_seq]))
        finally:
            self.heartbeat.stop()
            if self._prepared and (session := self._prepared.session):
                with suppress(Refusal):
                    agent.sessions.save(session)
                with suppress(Refusal):
                    agent.sessions.release(session)

    async def _outcome(self, cleanup: ExitStack) -> Finish:
        try:
            if not self._cause:
                async with asyncio.timeout(None) as self._scope:
                    return await self._check_and_take_turn(cleanup)
        except Refusal as refusal:
            if refusal.code not in ("lease_lost", "closed", "not_signed_in"):
                return endings.trouble(self.job, refusal.code, refusal.message, self.started)
        except Exception as error:  # one job's trouble must not end the others
            if not (self._cause and isinstance(error, TimeoutError)):
                detail = f"The runner failed ({type(error).__name__}: {error})."
                return endings.trouble(self.job, "runner_error", detail, self.started)
        finally:
            self._scope = None
        return endings.stopped(self._agent, self.job, self._cause, started=self.started)

    async def _check_and_take_turn(self, cleanup: ExitStack) -> Finish:
        agent, offered = self._agent, self.job
        if offered.restored and agent.journal.has_run_turn(offered.delivery, offered.turn):
            raise Refusal("restored", endings.ALREADY_RAN)
        # The relay gives a turn up when it is cancelled or silent, which is before it has ended.
        for steers in self._steered:
            await steers.closed.wait()
        if self._steered and settle_if_taken(agent, offered):
            return endings.stopped(agent, offered, None, started=False)
        try:
            passed = agent.gate.check(offered)
            self.job = passed.job
            self.steers.open(self.job)
            return await self._take_turn(passed, cleanup)
        except Unproved as doubt:
            await agent.gate.refer(offered, doubt, self._subject)
            return endings.stopped(agent, offered, None, started=False)

    async def _take_turn(self, passed: Pass, cleanup: ExitStack) -> Finish:
        agent, job = self._agent, self.job
        tier = tier_for(job, agent.settings.harness.access, sandboxed=agent.harness.spec.sandbox)
        if reported := await agent.provider.outage():
            return endings.held_by_outage(job, reported)
        prepared = self._prepared = Preparation(agent, job, tier, cleanup)
        await prepared.acquire(self._report_waiting)
        turn = await self._begin(prepared, tier, passed.run.terms)
        assert self._entry
        agent.gate.start(passed, agent.lease(self._entry))
        if tier != "read-only" or allowed_calls(job):
            await self._record_change()
        if self._cause:
            return endings.stopped(agent, job, self._cause, started=False)
        if self.heartbeat.activity:  # what it waited for
            self.heartbeat.report("working")
        self.started, self._began = True, time.monotonic()
        prepared.note_start()
        if turn.session and not turn.fork:
            self.steers.note_session(turn.session)
        loop = asyncio.get_running_loop()
        cleanup.callback(loop.call_later(agent.settings.turn_timeout, self.stop, "timeout").cancel)
        once_spawned = loop.call_soon(prepared.prolong_lock)
        cleanup.callback(once_spawned.cancel)
        loop.call_soon(self._log_start, tier)
        outcome = await agent.harness.run(turn)
        finish = await endings.concluded(agent, job, outcome, prepared.conclude(outcome))
        finish.unheard = self._approvals.unheard if self._approvals else []
        return finish

    async def _begin(self, prepared: Preparation, tier: Tier, terms: str) -> Turn:
        """Have the start stored by the relay and by the journal, both at once."""
        agent, job = self._agent, self.job
        begin = Begin(job.delivery, job.fence, new_secret(), tier)
        begun = agent.client.submit(begin)
        try:
            if prepared.session:
                agent.sessions.begin(prepared.session, job)
            resumable = agent.harness.spec.sessions
            self._entry = agent.journal.start(job, agent.instance.id, resumable=resumable)
            keys = agent.gate.checker.keys.for_turn(terms)
            turn = replace(
                agent.profile.applied_to(prepared.turn(begin.token, keys)),
                on_step=self._on_step,
                steering=self.steers.steering,
                on_session=self._keep_session,
                on_warning=self._warn,
            )
            self._approvals = Approvals(agent, job, terms, self.heartbeat, self._lock_workspace)
            turn = self._approvals.attach(turn)
            await begun
        except Refusal as refusal:
            if not refusal.is_temporary:
                raise
            await insist(self._subject, lambda: agent.client.call(begin))
        finally:
            begun.cancel()
        return turn

    def _warn(self, warning: str) -> None:
        log(self._subject, warning)

    def _save(self, finish: Finish) -> None:
        assert self._entry and self._prepared
        try:
            if session := self._prepared.session:
                session.ending = True
                self._agent.sessions.save(session)
            self._agent.journal.save(self._entry, finish)
        except Refusal as refusal:  # the relay may still take it
            log(self._subject, refusal.message)

    def _keep_session(self, cli_id: str) -> None:
        self.steers.note_session(cli_id)
        session = self._prepared.session if self._prepared else None
        if session and session.memory.cli_id != cli_id:
            session.memory.cli_id = cli_id
            with suppress(Refusal):
                self._agent.sessions.save(session, durable=True)

    async def _lock_workspace(self) -> None:
        if self._prepared:
            await self._prepared.lock(self._report_waiting)
            self._prepared.prolong_lock()
            await self._record_change()

    async def _record_change(self) -> None:
        assert self._entry and self._prepared
        self._recording = self._recording or Recording(self._agent, self._entry)
        place = self._prepared.folder, self._prepared.worktree
        await self._recording.begin(self.job, *place, after_upgrade=self._prepared.after_upgrade)
        await self._recording.offer_so_far(self.job, self._prepared.hand_off_socket)

    def _on_step(self, step: Step) -> None:
        self._steps.add(step)
        match step:
            case ToolUse(tool=tool, subject=subject) if self._prepared:
                self._last_call = step
                self.heartbeat.report(tool, subject)
                self._prepared.note_tool(tool)
                self._only_read = self._only_read and not may_write(tool)
            case ToolResult(id, _, failed) if (call := self._last_call) and call.id == id:
                self.heartbeat.report_end(call.tool, call.subject, failed=failed)
            case Status(text):
                self.heartbeat.report(text)
            case SteerTaken(id):
                self.steers.note_taken(id)

    def _on_steer(self, steer: Message) -> None:
        self._steps.add_steer(steer)
        if self._prepared:
            self._prepared.note_steer(steer)

    def _steps_refused(self, refusal: Refusal) -> None:
        log(self._subject, f"has steps that the relay does not keep: {refusal.message}")

    def _report_waiting(self, activity: str) -> None:
        log(self._subject, activity)
        self.heartbeat.report(activity)

    def _log_start(self, tier: Tier) -> None:
        job = self.job
        how = "continued" if job.continued else "resumed" if job.turn > 1 else "started"
        log(self._subject, f"{how} for {job.request.sender}, {tier}")
