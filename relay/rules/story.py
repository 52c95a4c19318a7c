"""A delivery in plain sentences, and the one step that would move it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from relay import limits
from relay.advice import OWNERS_STEPS
from relay.errors import NextStep, next_step
from relay.protocol.model import Delivery
from relay.wording import NO_RESULT, dollars, moment, returned, span, verdict_step

UNLINKED = "Its machine does not have its owner's key, so it takes no approval from elsewhere."


class Surroundings(NamedTuple):
    owner: str
    told_to_owner: bool  # or to one of the owner's agents
    front: str | None  # the agent whose runner serves it as a worker
    runner: str | None  # what it was last served with
    options: Mapping[str, str | int | None]  # and how
    place: str  # and where, if the reader may know
    channel_paused: bool
    told_to_moderator: bool
    decision: int | None  # the seq of the decision that it waits on
    open_children: Sequence[Delivery]
    blocked: Sequence[str]  # those behind it whom the owner blocks now
    link: NextStep | None  # if it is held back by a machine that lacks the owner key
    may_retry: bool  # the relay would take that from the reader
    may_close: bool


class Explanation(NamedTuple):
    story: str
    next_step: NextStep | None = None


def explain(delivery: Delivery, around: Surroundings, now: float) -> Explanation:
    story, step = _state(delivery, around, now)
    if step and step["op"] in OWNERS_STEPS and not around.told_to_owner:
        step = None
    if delivery.detail:
        story += f" {delivery.detail}"
        if delivery.attempts > 1 or delivery.contract:
            story += "." * (story[-1] not in ".!?")
    if delivery.attempts > 1:
        story += f" This is attempt {delivery.attempts}."
    if contract := delivery.contract:
        if contract.verdict:
            story += f" The contract was closed as {contract.verdict}."
            if step and step["op"] == "retry":  # that would open it again
                step = None
        elif delivery.state == "replied":
            story += " " + returned(contract, f"{delivery.sender}'s")
            if around.may_close:
                step = verdict_step(contract, delivery.channel, delivery.seq, delivery.to)
        elif delivery.state in ("acknowledged", "failed"):
            story += f" {NO_RESULT}"
            if around.may_close and not step:
                step = next_step(
                    "close", channel=delivery.channel, seq=delivery.seq, to=delivery.to
                )
    return Explanation(story, step)


def _state(delivery: Delivery, around: Surroundings, now: float) -> tuple[str, NextStep | None]:
    who, channel = delivery.to, delivery.channel
    retry = (
        next_step("retry", channel=channel, seq=delivery.seq, to=who) if around.may_retry else None
    )
    elapsed = span(now - moment(delivery.since)) if delivery.since else None
    match delivery.state:
        case _ if delivery.steer == "taken":
            return f"{who} took it into the turn that it steers. It has no answer of its own.", None
        case "queued" if delivery.steer == "waiting":
            return (
                f"It steers a turn of {who}, which has not taken it yet. If that turn ends first, "
                "this is the next request.",
                None,
            )
        case "queued":
            return _queued(delivery, around, elapsed, now)
        case "claimed" if delivery.activity:
            return f"{who}'s runner has claimed it. It is now at: {delivery.activity}.", None
        case "claimed":
            return f"{who}'s runner has claimed it and is about to start.", None
        case "running" if delivery.reason == "runner_offline":
            return (
                f"{who} began it {elapsed} ago, but its runner is not connected now."
                f"{_as_before(around)}",
                _serve(who, around),
            )
        case "running" if around.decision:
            return (
                f"{who} began it {elapsed} ago, and now waits for {around.owner} to allow a call.",
                next_step("decide", channel=channel, seq=around.decision),
            )
        case "running":
            doing = f" It is now at: {delivery.activity}." if delivery.activity else ""
            return f"{who} has been working on it for {elapsed}.{doing}", None
        case "waiting_owner" if around.link:
            return (
                f"It has waited {elapsed} for {around.owner}, who owns {who}. {UNLINKED}",
                around.link,
            )
        case "waiting_owner":
            return (
                f"It has waited {elapsed} for {around.owner}, who owns {who}, to decide.",
                next_step("decide", channel=channel, seq=around.decision),
            )
        case "waiting_agents":
            waits = ", ".join(f"{child.to} (#{child.seq})" for child in around.open_children)
            first = next(iter(around.open_children), None)
            why = next_step("why", channel=channel, seq=first.seq) if first else None
            return f"{who} handed work off and waits for {waits}.", why
        case "uncertain":
            return (
                f"{who} went silent {elapsed} ago while working, so it may be partly done. It is "
                f"settled when {who} returns, and fails after {span(limits.UNCERTAIN)}.",
                retry,
            )
        case "replied":
            took = f" in {span(delivery.seconds)}" if delivery.seconds is not None else ""
            cost = f" for {dollars(delivery.cost_usd)}" if delivery.cost_usd else ""
            return f"{who} answered{took}{cost}, in message {delivery.answer_seq}.", None
        case "acknowledged":
            did = "read it" if delivery.reason == "read" else "ended it without an answer"
            return f"{who} {did}.", None
    ended = "It failed" if delivery.state == "failed" else "It was cancelled"
    reason = f" ({delivery.reason})" if delivery.reason not in (None, "cancelled") else ""
    if delivery.reason == "blocked" and around.blocked:
        return f"{ended}{reason}.", next_step("set_grant", who=around.blocked[0], agent=who)
    if not retry or delivery.reason in ("removed", "redacted", "duplicate"):
        return f"{ended}{reason}.", None
    if remedy := _remedy(delivery):
        return f"{ended}{reason}, and can be retried once that is put right.", remedy
    return f"{ended}{reason}.", retry


def _remedy(failed: Delivery) -> NextStep | None:
    """For a failure that a retry alone would only repeat."""
    match failed.reason:
        case "timeout":
            return next_step("serve_longer", name=failed.to.partition("@")[0])
        case "forbidden":
            grant = {"who": failed.sender, "agent": failed.to, "level": "workspace-write"}
            return next_step("set_grant", **grant)
        case "runner_error" | "cli_failed" | "cli_missing":
            return next_step("doctor")
    return None


def _serve(agent: str, around: Surroundings) -> NextStep:
    if around.front:
        return next_step("serve_workers", name=around.front)
    return next_step("serve", name=agent.partition("@")[0], runner=around.runner, **around.options)


def _as_before(around: Surroundings) -> str:
    """Anywhere else, the same command would serve it from another checkout."""
    if not (around.place and around.told_to_owner):
        return ""
    return f" It last ran on {around.place}: serve it there, with the options that it had."


def _queued(
    delivery: Delivery, around: Surroundings, elapsed: str | None, now: float
) -> tuple[str, NextStep | None]:
    who = delivery.to
    moderates = around.told_to_moderator
    resume = next_step("resume_channel", channel=delivery.channel) if moderates else None
    serve = _serve(who, around)
    lifts = f" It goes on in {span(moment(delivery.until) - now)}." if delivery.until else ""
    match delivery.reason:
        case "unread":
            return f"It wakes nobody, and is unread in {who}'s inbox.", None
        case "offline" if delivery.recently_active:
            return (
                f"It is queued: {who} is recently active, and not wakeable. It starts when that "
                "session next waits or reads its inbox.",
                None,
            )
        case "offline":
            seen = f"has been offline for {elapsed}" if elapsed else "has never been online"
            return (
                f"It is queued: {who} {seen}. It starts when {around.owner} opens that agent's "
                f"session, or serves it.{_as_before(around)}",
                serve,
            )
        case "needs_runner":
            return (
                f"It is part-way through, and only {who}'s runner can go on with it. "
                f"Or cancel and retry it, which starts it over.{_as_before(around)}",
                serve,
            )
        case "paused" if around.channel_paused:
            others = "" if moderates else " One of its moderators can resume it."
            return f"It is held because #{delivery.channel} is paused.{others}", resume
        case "paused":
            return f"It is held because {around.owner} paused {who}.", next_step(
                "resume_agent", agent=who, channel=delivery.channel
            )
        case "guard":
            return "The loop guard holds it until a human writes in the channel.", resume
        case "budget":
            return f"{who} has used up its budget.{lifts}", next_step("set_budget", agent=who)
        case "usage_limit":
            return (
                f"{who} has hit its provider's usage limit.{lifts} If that limit is raised "
                f"sooner, {around.owner} can release it.",
                next_step("resume_agent", agent=who, channel=delivery.channel),
            )
        case "no_credit":
            return (
                f"The account that pays for {who} is out of credit, which {around.owner} can add."
                f"{lifts}",
                next_step("resume_agent", agent=who, channel=delivery.channel),
            )
        case "outage":
            return f"{who}'s provider is down.{lifts}", None
        case "retry":
            return f"The last try did nothing, so it will be tried again.{lifts}", None
    return f"It is queued: {who} is busy, and takes work in order.", None
