"""The work board: where requests stand, stopping and repeating them, contracts and spending."""

from __future__ import annotations

from argparse import Namespace
from functools import partial

from party_tui.cli.framework import advice, describe, inputs, output
from party_tui.cli.framework.connection import operation, relay_command
from party_tui.cli.framework.inputs import SEQ, TO
from party_tui.cli.framework.output import each, report
from party_tui.cli.framework.table import ANY_CHANNEL, CHANNEL, arg, flag
from relay import limits, wording
from relay.advice import OWNERS_STEPS, shell
from relay.errors import next_step
from relay.protocol.model import Delivery
from relay.protocol.work import Accept, Cancel, Close, Retry, Spending, Story, Usage, Why, Work
from relay.text import fold
from relay.transport.blocking import BlockingClient
from runner import job

_PAGE = limits.LISTED


@relay_command(
    "work",
    flag("--all", "ended ones too"),
    arg("--limit", metavar="N", type=inputs.positive, help="only the newest N"),
    ANY_CHANNEL,
    example="party work --all --limit 20",
)
def work(client: BlockingClient, args: Namespace) -> None:
    """List the requests that are still open, and where each one stands.

    That includes contracts that wait for a verdict and, without --json, the
    requests that failed in the last day.
    """
    deliveries: list[Delivery] = []
    while size := min(_PAGE, args.limit - len(deliveries) if args.limit else _PAGE):
        before = deliveries[0].id if deliveries else None
        wanted = Work(args.channel, args.all, size, before, all_channels=True, failed=not args.json)
        page = client.call(wanted)
        deliveries[:0] = page
        if len(page) < size:
            break
    board = partial(_board, with_channels=not args.channel)
    report(args, deliveries, board, "No work yet." if args.all else "No open work.")
    if not args.json and any(one.state == "waiting_owner" for one in deliveries):
        from relay.protocol.decisions import ListDecisions

        if any(one.yours for one in client.call(ListDecisions(args.channel))):
            output.advise(args, "You have something to decide.", next_step("list_decisions"))


def _board(deliveries: list[Delivery], *, with_channels: bool) -> str:
    seqs = {one.id: one.seq for one in deliveries}
    return output.columns(
        (
            with_channels and f"#{one.channel}",
            one.seq,
            f"{one.sender} -> {wording.short(one.to, one.sender)}",
            one.parent in seqs and f"for {seqs[one.parent]}",
            describe.fate(one),
            one.summary,
        )
        for one in deliveries
    )


def _story(story: Story, args: Namespace) -> str:
    lines = [describe.receipt(story), story.story]
    if story.chain_turns:
        spent = _spent(
            story.chain_turns, story.chain_seconds, story.chain_tokens, story.chain_cost_usd
        )
        lines.append(f"Spent, with hand-offs: {', '.join(filter(None, spent))}.")
    command = story.next
    if (step := story.next_step) and step["op"] not in OWNERS_STEPS:
        # Without --as, an agent that pastes it would act as its owner.
        command = shell.command(advice.in_context(step, args))
    if command:
        lines.append(f"Next: {command}")
    return describe.indented("\n".join(lines))


def _spent(turns: int, seconds: float, tokens: int, cost: float | None) -> list[str]:
    return [
        f"{turns} turn{'s' * (turns != 1)}",
        wording.span(seconds),
        f"{tokens:,} tokens" if tokens else "",
        wording.dollars(cost) if cost else "",
    ]


def _spending(days: list[Spending]) -> str:
    return output.columns(
        (
            one.day,
            one.agent,
            one.channel and f"#{one.channel}",
            *_spent(one.turns, one.seconds, one.tokens, one.cost_usd),
        )
        for one in days
    )


@relay_command("why", SEQ, TO, CHANNEL, example="party why 42")
def why(client: BlockingClient, args: Namespace) -> None:
    """Say where a request stands with each recipient, and what would move it."""
    stories = client.call(Why(args.channel, args.seq, args.to))
    report(args, stories, each(partial(_story, args=args)), "That message asks nothing of anyone.")


operation(
    "cancel",
    Cancel,
    "Stop a request and all that it handed off, or stop tracking an uncertain one.",
    SEQ,
    TO,
    CHANNEL,
    example="party cancel 42 --to codex",
    show=each(describe.receipt),
)
operation(
    "retry",
    Retry,
    "Run a failed, cancelled or uncertain request again.",
    SEQ,
    TO,
    CHANNEL,
    example="party retry 42",
    show=each(describe.receipt),
)


@relay_command(
    "close",
    SEQ,
    arg("verdict", type=fold, choices=("accepted", "revise", "blocked"), help="your verdict"),
    inputs.text("body", "your reasons", nargs="?"),
    TO,
    CHANNEL,
    example="party close 42 revise 'It still fails on an empty list.'",
)
def close(client: BlockingClient, args: Namespace) -> None:
    """Give your verdict on a contract that you sent. `revise` asks again."""
    if args.verdict == "revise" and not args.as_name:
        job.before_hand_off(job.current())
    verdict = Close(args.channel, args.seq, args.verdict, args.body or "", args.to)
    report(args, posted := client.call(verdict), describe.posted)
    output.advise(args, wording.closed(args.seq, args.verdict, posted))


operation(
    "usage",
    Usage,
    "Show each agent's turns, time, tokens and cost, by UTC day and channel.",
    arg("--days", metavar="N", type=inputs.positive, help="how far back (default: today only)"),
    ANY_CHANNEL,
    example="party usage --days 7",
    show=_spending,
    empty="No agent took a turn in that time.",
    all_channels=True,
)


@relay_command("accept", SEQ, CHANNEL, example="party accept 42 --as backend")
def accept(client: BlockingClient, args: Namespace) -> None:
    """Take on a contract that was sent to you."""
    report(args, client.call(Accept(args.channel, args.seq)), "Took on {seq}.")
    reply = output.command(args, f"reply {args.seq} TEXT")
    output.advise(args, f"Return the result with {reply}, or add --blocker.")
