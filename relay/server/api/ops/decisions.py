from __future__ import annotations

from relay import kept
from relay.errors import Refusal, next_step
from relay.proofs import texts
from relay.protocol.decisions import AskOwner, AwaitDecision, Decide, ListDecisions
from relay.protocol.model import Decision
from relay.rules import permissions, trust
from relay.rules.permissions import May
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.core.connection import Waiting
from relay.server.lifecycle import keys
from relay.server.log import loop_guard, mail, messages
from relay.server.turns import kept_approvals
from relay.server.work import admission, decisions
from relay.store.deliveries import WorkRow
from relay.store.rows import DecisionRow, MessageRow, log_range
from relay.text import one_line


@Operation(May.AGENT, in_jobs=True)
def ask_owner(call: Call, op: AskOwner) -> Decision:
    messages.check_body(op.question)
    if not call.job:
        loop_guard.check(call.channel, call.me)
    options = list(dict.fromkeys(filter(None, (one_line(text, 500) for text in op.options))))
    decision = decisions.ask(
        call.room, call.me, call.channel.id, "question", op.question, options, call.job
    )
    return call.viewer.decision(decision)


@Operation(May.MEMBER, channel="any")
def list_decisions(call: Call, op: ListDecisions) -> list[Decision]:
    viewer = call.viewer
    found = viewer.pending_decisions(call.channels)
    for channel in call.channels if op.all else ():
        settled = call.store.all(DecisionRow, "settled_decisions", *log_range(channel.id))
        found += viewer.decisions(settled[::-1])
    return found


def _decision(call: Call, seq: int) -> DecisionRow:
    """Each channel has its own numbers, and a list of decisions covers them all."""
    try:
        return _decision_here(call, seq)
    except Refusal as refusal:
        everywhere = call.viewer.pending_decisions(call.room.directory.channels_of(call.me))
        if meant := next((one for one in everywhere if one.yours and one.seq == seq), None):
            raise Refusal(
                refusal.code,
                f"Your decision {seq} is in #{meant.channel}, not in #{call.channel.name}.",
                next_step("decide", channel=meant.channel, seq=seq),
            ) from None
        here = (one for one in everywhere if one.channel == call.channel.name)
        if waiting := [one.seq for one in here if one.yours and one.about == seq]:
            only = next_step("decide", channel=call.channel.name, seq=waiting[0])
            raise Refusal(
                refusal.code,
                f"Message {seq} is the request. It waits for your answer to decision "
                f"{' and '.join(map(str, waiting))}.",
                only if len(waiting) == 1 else next_step("list_decisions"),
            ) from None
        raise


def _decision_here(call: Call, seq: int) -> DecisionRow:
    if decision := call.store.find(DecisionRow, call.message(seq).id):
        return decision
    raise Refusal(
        "decision_not_found",
        f"Message {seq} in #{call.channel.name} is no decision. Check the number and the channel.",
        next_step("list_decisions"),
    )


@Operation(May.MEMBER, priority="answer")
def decide(call: Call, op: Decide) -> Decision:
    room, store, decision = call.room, call.store, _decision(call, op.seq)
    agent = room.members[decision.agent]
    if agent.owner != call.me.id and not _is_its_own_doubt(call, decision):
        raise permissions.forbidden(May.OWNER.value)
    if decision.state == "withdrawn":
        cause = f"Decision {op.seq} was withdrawn, so nothing waits for this answer."
        raise Refusal("already_decided", cause, next_step("list_decisions"))
    if decision.state != "pending":
        raise Refusal("already_decided", f"Decision {op.seq} is {decision.state} already.")
    choice = _choice(decision, op.choice)
    if choice != "deny" or decision.kind == "question":
        keys.check_can_prove(room, agent, call.connection.token, proved=bool(call.proof))
        if decision.level and op.access and trust.rank(op.access) < trust.rank(decision.level):
            raise Refusal(
                "usage",
                f"This request cannot run at {op.access}: it needs {decision.level}. "
                "Allow that, or deny it.",
            )
    asked = store.get(MessageRow, decision.id)
    answer = messages.post(room, call.channel.id, call.me, choice, kind="answer", under=asked)
    decisions.answer(room, decision, answer)
    delivery = store.find(WorkRow, decision.delivery)
    if not delivery:
        mail.send(room, answer, agent.id, "decided")
    elif not decision.level:
        if decision.keeps and choice not in kept.ONCE:
            kept_approvals.keep(room, delivery, decision.keeps, choice)
        room.schedule("parked", delivery.id)
    else:
        asked_for = None if call.me.is_agent else op.access
        level = max(decision.level, asked_for or decision.level, key=trust.rank)
        if choice != "deny" and level != decision.level:
            text = f"{call.me.address} allowed request {delivery.seq} at {level}"
            messages.notice(room, call.channel.id, f"{text}, not {decision.level}.", under=asked)
        admission.decide(room, delivery, choice, level)
    return call.viewer.decision(decision)


def _is_its_own_doubt(call: Call, decision: DecisionRow) -> bool:
    """What the relay allows and only the agent's machine doubts can be settled on that machine."""
    work = call.store.find(WorkRow, decision.delivery)
    if not (work and decision.level and work.reason == "unproved"):
        return False
    if call.me.id not in (work.recipient, call.room.members[work.recipient].front):
        return False
    return not admission.Trust(call.room, work).below(decision.level)


def _choice(decision: DecisionRow, typed: str) -> str:
    messages.check_body(typed)
    options = decision.options.split("\n") if decision.options else []
    if (choice := texts.choice(decision.kind, options, typed)) is None:
        raise Refusal("bad_choice", f"This takes one of: {', '.join(options)}.")
    return choice


@Operation(May.MEMBER, in_jobs=True)
def await_decision(call: Call, op: AwaitDecision) -> Waiting:
    decision_id, store, me = _decision(call, op.seq).id, call.store, call.me
    if call.job and store.get(DecisionRow, decision_id).delivery != call.job.id:
        raise permissions.forbidden("the turn that asked it")

    def check(timed_out: bool) -> Decision | None:
        call.check_seated(decision_id)
        decision = store.get(DecisionRow, decision_id)
        if decision.state == "pending" and not timed_out:
            return None
        if decision.answer and decision.agent == me.id:
            mail.mark_read(call.room, mail.find(call.room, decision.answer, me.id))
            turn = store.find(WorkRow, decision.delivery)
            # The running turn has its answer now, so it need not be resumed with it.
            if turn and turn.state == "running" and decision.reported_in is None:
                store.update(decision, reported_in=0)
        return call.viewer.decision(decision)

    return Waiting(check, (("decision", decision_id),), 0 if call.job else op.timeout)
