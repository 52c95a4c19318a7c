"""How times, sizes, deliveries and presence are put into words, the same in every interface."""

from __future__ import annotations

import functools
from datetime import UTC, datetime, tzinfo

from relay.errors import NextStep, next_step
from relay.limits import DAY, HOUR, KIB, MIB, MINUTE
from relay.protocol.model import Contract, Counts, Decision, Delivery, Member, Message

UNSANDBOXED = "unsandboxed"
NO_RESULT = "The contract has no result, and stays open until it has a verdict."
_ACTIVE = ("recently active", "not wakeable")


@functools.lru_cache(256)  # each job repeats the stamps of the last one's recent messages
def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def moment(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def span(seconds: float) -> str:
    for unit, size, start in ("d", DAY, 2 * DAY), ("h", HOUR, 90 * MINUTE), ("min", MINUTE, 90):
        if seconds >= start:
            return f"{round(seconds / size)} {unit}"
    return f"{max(seconds, 0):.0f} s" if not 0 < seconds < 1 else f"{max(seconds, 0.1):.1f} s"


def size(amount: int) -> str:
    for unit, scale in ("MiB", MIB), ("KiB", KIB):
        if amount >= scale:
            return f"{amount / scale:.1f}".removesuffix(".0") + f" {unit}"
    return f"{amount} B"


def dollars(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:.2f}"


def change(counts: Counts) -> str:
    files = f"{counts.files} file{'s' * (counts.files != 1)}"
    return f"{files} +{counts.added} −{counts.removed}"


def clock(stamp: str, now: float, zone: tzinfo | None = None) -> str:
    """A time of day by default in this machine's zone, with the date when it is not today."""
    then, today = (datetime.fromtimestamp(each, zone) for each in (moment(stamp), now))
    return then.strftime("%H:%M" if then.date() == today.date() else "%b %d %H:%M")


def fate(delivery: Delivery, now: float, zone: tzinfo | None = None) -> list[str]:
    """Its state, then the particulars, to be joined: ["queued", "offline for 2 h"]."""
    reason = _hold(delivery.reason, delivery.until, now, zone)
    elapsed = span(int(now - moment(delivery.since))) if delivery.since else ""
    parts: list[str | None]
    match delivery.state:
        case _ if delivery.steer == "taken":
            return ["taken by the turn"]
        case "queued" if delivery.steer == "waiting":
            return ["not yet taken by the turn"]
        case "queued" if delivery.steer == "missed":
            parts = ["not taken", "queued as the next request"]
        case "queued" if delivery.reason == "unread":
            parts = ["unread"]
        case "queued" if delivery.recently_active:
            parts = ["queued", *_ACTIVE]
        case "queued" if delivery.reason == "offline" and delivery.since:
            parts = ["queued", _offline(delivery.since, now)]
        case "claimed":
            parts = ["starting", delivery.activity]
        case "running" if delivery.reason == "runner_offline":
            parts = ["runner offline", elapsed and f"began {elapsed} ago"]
        case "running":
            parts = [f"running {elapsed}".strip(), delivery.activity]
        case "waiting_owner":
            parts = ["waiting for its owner", "unproved" if delivery.reason == "unproved" else None]
        case "waiting_agents":
            parts = ["waiting for other agents"]
        case "replied":
            took = f" in {span(delivery.seconds)}" if delivery.seconds is not None else ""
            parts = [f"answered{took}", dollars(delivery.cost_usd) if delivery.cost_usd else None]
        case "acknowledged":
            parts = ["read" if delivery.reason == "read" else "acknowledged"]
        case state:
            parts = [state, reason if reason != state else None]
    return [part for part in parts if part]


def returned(contract: Contract, judge: str = "your") -> str:
    """What the answer to a contract is, until it has a verdict."""
    what = "a blocker" if contract.blocker else "a result"
    return f"That is {what}, and the contract awaits {judge} verdict."


def verdict_step(contract: Contract, channel: str, seq: int, to: str) -> NextStep:
    """For one recipient: the others may have returned something else, or still be at work."""
    verdict = "blocked" if contract.blocker else "accepted"
    return next_step("close", channel=channel, seq=seq, verdict=verdict, to=to)


def closed(seq: int, verdict: str, posted: Message) -> str:
    """`posted` gives the verdict, to those whom it is on."""
    whom = ", ".join(short(one.to, posted.sender) for one in posted.deliveries)
    contract = f"Contract {seq} is closed" + f" for {whom}" * bool(whom)
    if verdict == "revise":
        return f"{contract}, and its revision is contract {posted.seq}."
    return f"{contract} as {verdict}."


def consent(decision: Decision) -> str:
    """What approving it grants beyond reading. The question is only the relay's word for that."""
    if not decision.consent or decision.consent.level == "read-only":
        return ""
    return "Allowing it lets it edit files and run commands."


def presence(member: Member, now: float, zone: tzinfo | None = None) -> list[str]:
    """Its status, then the particulars, to be joined: ["working", "Bash: pytest", "2 queued"]."""
    status, detail = member.status, None
    match status:
        case "working":
            detail = member.activity
        case "idle":
            detail = "wakeable" if member.via == "serve" else f"wakeable by {member.via}"
        case "blocked":
            detail = _hold(member.hold, member.until, now, zone)
        case "listening" if member.kind == "agent":
            status = "listening only"
        case "offline" if member.last_seen:
            status = _offline(member.last_seen, now)
        case "active":
            status, detail = _ACTIVE
    return [part for part in (status, detail, member.queued and f"{member.queued} queued") if part]


def _offline(since: str, now: float) -> str:
    seconds = now - moment(since)
    return "offline" if seconds < 90 else f"offline for {span(seconds)}"


def short(address: str | None, beside: str | None) -> str:
    """Without its org, if that is the org of `beside`."""
    name, _, org = (address or "").partition("@")
    return name if beside and beside.endswith(f"@{org}") else address or ""


def runs_with(member: Member) -> list[str]:
    """Such as ["claude", "opus", "high effort"], or ["gemini", "unsandboxed"]."""
    effort = member.effort and f"{member.effort} effort"
    exposed = member.runner and member.sandboxed is False and UNSANDBOXED
    return [part for part in (member.runner, member.model, effort, exposed) if part]


def worktree(branch: str) -> str:
    """Where a change lies. It is not "on" the branch, which has only what the agent committed."""
    return f"in worktree {branch}"


def whereabouts(member: Member) -> str:
    """Such as "box:~/shop on main". Empty for a reader from another org."""
    place = ":".join(filter(None, (member.machine, member.folder)))
    return f"{place} on {member.branch}" if member.branch else place


def _hold(reason: str | None, until: str | None, now: float, zone: tzinfo | None) -> str | None:
    words = reason and reason.replace("_", " ")
    return f"{words} until {clock(until, now, zone)}" if words and until else words
