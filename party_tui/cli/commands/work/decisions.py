"""Questions that only an agent's owner can answer."""

from __future__ import annotations

from argparse import Namespace

from party_tui.cli.framework import describe, inputs, output
from party_tui.cli.framework.connection import operation, relay_command
from party_tui.cli.framework.inputs import SEQ
from party_tui.cli.framework.output import each, report
from party_tui.cli.framework.table import ANY_CHANNEL, CHANNEL, arg, flag
from relay import kept, wording
from relay.errors import Refusal, next_step
from relay.proofs import texts
from relay.protocol.decisions import AskOwner, AwaitDecision, Decide, ListDecisions
from relay.protocol.model import TIERS, Decision
from relay.text import encodable, fold, one_line
from relay.transport.blocking import BlockingClient


def _decision(decision: Decision) -> str:
    state = decision.state
    if decision.answer is not None:
        state = f"answered: {one_line(decision.answer)}"
    elif state == "pending" and decision.yours:
        state = "yours to answer"
    lines = [
        f"#{decision.channel} {decision.seq} {decision.sender} ({state})",
        "\n\n".join(texts.parts(decision)).rstrip(),
        *(f"{n}. {one_line(option, 500)}" for n, option in enumerate(decision.options, 1)),
    ]
    if decision.keeps and decision.state == "pending":
        may = kept.in_words(decision.keeps)
        lines.append(f"With thread or always, it may {may} for your own requests.")
    if grants := wording.consent(decision):
        lines.append(grants)
    elif decision.yours and decision.consent:
        lines.append("To let it edit files too, answer with --access workspace-write.")
    return describe.indented("\n".join(lines))


@relay_command(
    "decision ask",
    inputs.text("question", "the question"),
    arg("--option", metavar="X", action="append", default=[], type=encodable, help="up to nine"),
    flag("--wait", "wait for the answer, and print it"),
    inputs.TIMEOUT,
    CHANNEL,
    example="party decision ask 'Drop the old table?' --option yes --option no --as backend",
)
def ask(client: BlockingClient, args: Namespace) -> None:
    """Put a question to your owner.

    A job that asks is parked when its turn ends, and resumed with the answer.
    """
    decision = client.call(AskOwner(args.channel, args.question, args.option))
    named = f"Decision {decision.seq} in #{decision.channel}"
    if not args.wait or client.welcome.job is not None:
        report(args, decision, lambda _: f"{named} waits for your owner.")
        return
    timed_out = Refusal("timeout", f"{named} is still pending.", next_step("list_decisions"))
    settled = AwaitDecision(decision.channel, decision.seq, args.timeout)
    try:
        decision = client.call(settled)
    except Refusal as refusal:
        raise (timed_out if refusal.code == "timeout" else refusal) from None
    if args.json:
        output.emit(decision)
    elif decision.answer is not None:
        output.say(decision.answer)
    if decision.state == "pending":
        raise timed_out
    if decision.answer is None:
        raise Refusal("withdrawn", f"{named} was withdrawn. Ask again if it still matters.")


operation(
    "decision list",
    ListDecisions,
    "List pending decisions, yours first.",
    flag("--all", "the latest settled ones too"),
    ANY_CHANNEL,
    example="party decision list",
    show=each(_decision),
    empty="No decision is pending.",
)


@relay_command(
    "decision answer",
    SEQ,
    inputs.text("choice", "an option, its number, or free text", metavar="CHOICE"),
    arg("--access", type=fold, choices=TIERS, help="what approving a request grants"),
    CHANNEL,
    example="party decision answer 42 2\nparty decision answer 43 once --access workspace-write"
    "\nparty decision answer 44 always",
)
def answer(client: BlockingClient, args: Namespace) -> None:
    """Answer a decision of one of your agents.

    Your answer is proved for the very text that `party decision list` showed.
    At a terminal, one that it has not shown is shown first. On an agent's own
    machine, --as the agent approves a request that it could not prove.
    """
    if client.prover and not args.json and inputs.at_terminal():
        decision = client.call(AwaitDecision(args.channel, args.seq, 0))
        if decision.state == "pending" and not client.prover.shown.has(decision):
            client.prover.shown.note([decision])
            output.note(f"{_decision(decision)}\nAnswer {one_line(args.choice)}? [y/N]")
            if not inputs.says_yes():
                raise Refusal("unconfirmed", "It was not answered.")
    decided = client.call(Decide(args.channel, args.seq, args.choice, args.access))
    report(args, decided, "Answered {seq}: {0.answer}")
