from __future__ import annotations

from relay.errors import Refusal
from relay.protocol.decisions import AskOwner, AwaitDecision, Decide, ListDecisions
from relay.protocol.model import Decision
from relay.rules import permissions, trust
from relay.rules.permissions import May
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.core.connection import Waiting
from relay.server.log import posting
from relay.server.work import admission, ledger
from relay.store.rows import DecisionRow, DeliveryRow, MessageRow, log_range
from relay.text import fold, one_line

_PLAIN_WORDS = {
    "request": {"yes": "once", "allow": "once", "no": "deny"},
    "tool": {"yes": "allow", "once": "allow", "no": "deny"},
}


@Operation(May.AGENT, in_jobs=True)
def ask_owner(call: Call, op: AskOwner) -> Decision:
    posting.check_body(op.question)
    if not call.job:
        posting.check_guard(call.channel, call.me)
    options = list(dict.fromkeys(filter(None, (one_line(text, 500) for text in op.options))))
    decision = admission.ask_owner(
        call.room, call.me, call.channel.id, "question", op.question, options, call.job
    )
    return call.views.decision(decision, call.me)


@Operation(May.MEMBER, channel="any")
def list_decisions(call: Call, op: ListDecisions) -> list[Decision]:
    views = call.views
    found = views.pending_decisions(call.channels, call.me)
    for channel in call.channels if op.all else ():
        settled = call.store.all(DecisionRow, "settled_decisions", *log_range(channel.id))
        found += views.decisions(settled[::-1], call.me)
    return found


def _decision(call: Call, seq: int) -> DecisionRow:
    if decision := call.store.find(DecisionRow, call.message(seq).id):
        return decision
    raise Refusal(
        "decision_not_found",
        f"Message {seq} in #{call.channel.name} is no decision. "
        "`party decision list` shows each with its channel, which -c names.",
    )


@Operation(May.HUMAN)
def decide(call: Call, op: Decide) -> Decision:
    room, store, decision = call.room, call.store, _decision(call, op.seq)
    agent = room.members[decision.agent]
    if agent.owner != call.me.id:
        raise permissions.forbidden(May.OWNER.value)
    if decision.state != "pending":
        raise Refusal("already_decided", f"Decision {op.seq} is {decision.state} already.")
    choice = _choice(decision, op.choice)
    asked = store.get(MessageRow, decision.id)
    answer = posting.post(room, call.channel, call.me, choice, kind="answer", under=asked)
    ledger.settle_decision(room, decision, "answered", answer=answer.id)
    delivery = store.find(DeliveryRow, decision.delivery)
    if not delivery:
        posting.mail(room, answer, agent.id, "decided")
    elif not decision.level:
        room.review("parked", delivery.id)
    elif choice == "deny":
        ledger.fail(room, delivery, "denied", "Its owner did not allow it.")
    else:
        level = max(decision.level, op.access or decision.level, key=trust.rank)
        trusted = admission.Trust(room, delivery)
        trusted.approve(choice, level)
        ledger.move(room, delivery, "queued", level=trusted.level())
        room.touch(("asked", agent.id))
        if choice != "once":
            admission.reconsider(room, room.directory.front_of(agent))
    return call.views.decision(decision, call.me)


def _choice(decision: DecisionRow, typed: str) -> str:
    posting.check_body(typed)
    options = decision.options.split("\n") if decision.options else []
    word = fold(typed).strip("\ufeff \t\r\n")
    word = _PLAIN_WORDS.get(decision.kind, {}).get(word, word)
    # An option's own text comes before its number: the options may be numbers themselves.
    choices = {str(number): option for number, option in enumerate(options, 1)}
    choices |= {fold(option): option for option in options}
    if word in choices:
        return typed if typed in options else choices[word]
    if decision.kind != "question":
        raise Refusal("bad_choice", f"This takes one of: {', '.join(options)}.")
    return typed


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
            ledger.mark_read(call.room, ledger.delivery_to(call.room, decision.answer, me.id))
            turn = store.find(DeliveryRow, decision.delivery)
            # The running turn has its answer now, so it need not be resumed with it.
            if turn and turn.state == "running" and decision.told is None:
                store.update(decision, told=0)
        return call.views.decision(decision, me)

    return Waiting(check, (("decision", decision_id),), 0 if call.job else op.timeout)
