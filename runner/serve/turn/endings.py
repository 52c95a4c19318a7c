"""From how a turn ended to what the relay is told."""

import time
from functools import partial
from typing import Literal

from relay import limits, wording
from relay.protocol.events import Job
from relay.protocol.serving import Finish
from relay.text import encodable
from runner.harness.base import (
    Answered,
    CutOff,
    DidNothing,
    Ending,
    Failed,
    Interruption,
    NoCredit,
    Outcome,
    Parked,
    ProviderError,
    Refused,
    SpoiledSession,
    UsageLimit,
)
from runner.serve import outage
from runner.serve.agent import Agent
from runner.serve.log import log
from runner.serve.turn import prompt

Cause = Literal["cancelled", "timeout", "shutdown"]  # why the runner stops a turn

NOTES_LENGTH = 370  # of a note's 500 characters. What is said of the change may yet go before them
UNKNOWN_RESET = 15 * limits.MINUTE
# Any other trouble before the start, such as a full disk, may pass.
FINAL_REFUSALS = ("forbidden", "restored", "interrupted")
# The detail of any other reason may quote this machine's paths, settings, hidden files or login.
SHOWN_TO_ANY_ASKER = frozenset(
    {"forbidden", "in_use", "interrupted", "no_workspace", "restored", "timeout"}
    | {"no_credit", "outage", "provider_error", "provider_refused", "usage_limit"}
    | {"command_failed", "try_later"}
)
SEE_THE_LOG = "The trouble is on its owner's machine, where the runner's log has the cause."
ALREADY_RAN = (
    "The relay was restored from a backup, and this runner has run the request since that was "
    "made. It was not run again."
)


async def concluded(agent: Agent, job: Job, outcome: Outcome, notes: list[str]) -> Finish:
    """A turn that ran to its own end. `notes` go under its answer."""
    ending, usage = outcome.ending, outcome.usage
    finish = await _finish_for(agent, job, ending)
    if isinstance(ending, Interruption):
        finish.acted = ending.acted
    finish.read = [message.seq for message in job.mail]
    refusals = ending.refusals if isinstance(ending, Answered) else ()
    finish.note = encodable(_fitted([*notes, *refusals]))
    finish.tokens, finish.cost_usd = usage.input_tokens + usage.output_tokens, usage.cost_usd
    return finish


async def _finish_for(agent: Agent, job: Job, ending: Ending) -> Finish:
    finish = partial(Finish, job.delivery, job.fence)
    match ending:
        case Answered(text):
            agent.provider.worked()
            text = prompt.without_decline(text) if agent.harness.spec.sessions else text
            body = "" if text.isspace() else encodable(text)
            return finish("done", body, blocker=prompt.reports_blocker(text))
        case Parked():
            return finish("done")  # the open decision parks it
        case Failed(reason, detail):
            return failure(job, reason, detail)
        case CutOff(detail):
            log(agent.about(job.request.channel, job.request.seq), f"was cut off: {detail}")
            return interruption(job.delivery, job.fence, resumable=True)
        case UsageLimit(resets_at, detail):
            now = time.time()
            until = resets_at if resets_at and now < resets_at < now + limits.EXPIRY else None
            # A time just past means that the two clocks differ.
            until = until or now + (outage.FIRST_HOLD if resets_at else UNKNOWN_RESET)
            return finish("held", reason="usage_limit", detail=_brief(detail), until=until)
        case NoCredit(detail):
            until = time.time() + UNKNOWN_RESET
            return finish("held", reason="no_credit", detail=_brief(detail), until=until)
        case Refused(detail) | SpoiledSession(detail):
            return failure(job, "provider_refused", detail)
        case DidNothing(reason, detail):
            return finish("nothing", reason=reason, detail=_brief(detail))
        case ProviderError():
            return await _after_provider_error(agent, job, ending)


def is_for_the_owner_only(finish: Finish) -> bool:
    return bool(finish.detail) and finish.reason not in SHOWN_TO_ANY_ASKER


def stopped(agent: Agent, job: Job, cause: Cause | None, *, started: bool) -> Finish:
    """With no `cause`, the relay has taken the job away."""
    if not started:
        return Finish(job.delivery, job.fence, "unstarted")
    if cause == "shutdown":
        resumable = agent.harness.spec.sessions
        return interruption(job.delivery, job.fence, resumable=resumable)
    if cause == "timeout":
        limit = wording.span(agent.settings.turn_timeout)
        detail = f"It was stopped after {limit}, the longest that its runner allows a turn."
        return failure(job, "timeout", detail)
    return Finish(job.delivery, job.fence, "failed", reason="cancelled")


def interruption(delivery: int, fence: int, *, resumable: bool) -> Finish:
    """The outcome of a turn that ended with its runner."""
    if resumable:
        return Finish(delivery, fence, "interrupted")
    detail = "Its runner was stopped in mid-turn. Check what it had done before you retry it."
    return Finish(delivery, fence, "failed", reason="interrupted", detail=detail)


def trouble(job: Job, reason: str, detail: str, started: bool) -> Finish:
    """The runner's own, not the turn's."""
    finish = failure(job, reason, detail)
    if not started and reason not in FINAL_REFUSALS:
        finish.outcome = "nothing"
    return finish


def failure(job: Job, reason: str, detail: str) -> Finish:
    return Finish(job.delivery, job.fence, "failed", reason=reason, detail=_brief(detail))


def held_by_outage(job: Job, detail: str, seconds: float = outage.PAGE_HOLD) -> Finish:
    until = time.time() + seconds
    return Finish(
        job.delivery, job.fence, "held", reason="outage", detail=_brief(detail), until=until
    )


async def _after_provider_error(agent: Agent, job: Job, error: ProviderError) -> Finish:
    errors = agent.provider.failed()
    if reported := await agent.provider.outage():
        return held_by_outage(job, reported)
    if errors == outage.ERRORS_BORNE:
        return failure(job, "provider_error", f"{errors} errors in a row. The last: {error.detail}")
    if errors == 1 and not error.acted:
        detail = _brief(error.detail)
        return Finish(job.delivery, job.fence, "nothing", reason="provider_error", detail=detail)
    return held_by_outage(job, error.detail, outage.hold_after(errors))


def _fitted(notes: list[str]) -> str:
    """Whole ones, since half of a command would be worse than none."""
    kept = len(notes)
    while kept > 1 and len(" ".join(notes[:kept])) > NOTES_LENGTH:
        kept -= 1
    rest = f" There is no room for {len(notes) - kept} more." if kept < len(notes) else ""
    return f"{' '.join(notes[:kept])}{rest}"[:500]


def _brief(detail: str) -> str:
    return encodable(detail)[:4000]
