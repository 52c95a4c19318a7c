"""The digest in words, for every face."""

from collections.abc import Callable, Sequence
from datetime import tzinfo
from typing import NamedTuple

from relay import wording
from relay.errors import NextStep, next_step
from relay.protocol.digest import AgentTotals, Digest
from relay.protocol.mailbox import InboxItem
from relay.protocol.model import Decision, Delivery
from relay.text import one_line


class Item(NamedTuple):
    """One line. `seq` is the message to go to, if any, and `step` what to do about it."""

    channel: str
    seq: int
    who: str
    what: str
    about: str = ""  # the start of the request, or the question
    step: NextStep | None = None


class Section(NamedTuple):
    title: str
    tone: str
    items: list[Item]
    total: int  # more than its items, when only the latest are listed


def heading(digest: Digest, now: float, zone: tzinfo | None = None) -> str:
    going_on = f" {_counted(digest.open, 'request')} still open." if digest.open else ""
    since = wording.clock(digest.since, now, zone)
    news = "Since" if sections(digest, "") else "Nothing needs you, and nothing has ended since"
    return f"{news} {since}.{going_on}"


def sections(digest: Digest, me: str) -> list[Section]:
    """Those that have anything in them, the most pressing first."""

    def short(address: str | None) -> str:
        return wording.short(address, me)

    def items(found: Sequence[Delivery], what: Callable[[Delivery], str], op: str) -> list[Item]:
        return [item(one, what(one), op) for one in found]

    def item(one: Delivery, what: str, op: str) -> Item:
        shown = one.answer_seq or one.seq
        # Several agents may have had the request, and an answer's number tells them apart.
        step = next_step(op, channel=one.channel, seq=shown if op in ("read", "diff") else one.seq)
        if op == "close":  # on the whole contract, it could cancel the work of the others
            step = next_step(op, channel=one.channel, seq=one.seq, to=one.to)
        return Item(one.channel, shown, short(one.to), what, one.summary, step)

    def message(one: Decision | InboxItem, what: str, about: str | None, op: str) -> Item:
        step = next_step(op, channel=one.channel, seq=one.seq)
        return Item(one.channel, one.seq, short(one.sender), what, one_line(about or "", 100), step)

    needs = [
        *(message(d, "waits for your decision", d.question, "decide") for d in digest.decisions),
        *items(digest.verdicts, _awaited, "close"),
        *items(digest.uncertain, lambda _: "went silent", "why"),
        *(
            message(one, "mentioned you", one.subject or one.preview, "read")
            for one in digest.mentions
        ),
    ]
    spent = [Item("", 0, short(one.agent), _spending(one)) for one in digest.spent]
    found = (
        Section("Needs you", "yours", needs, len(needs)),
        Section("Failed", "bad", items(digest.failed, _failure, "why"), digest.failed_count),
        Section("Answered", "good", items(digest.answered, _answer, "read"), digest.answered_count),
        Section("Changed", "info", items(digest.changed, _change, "diff"), digest.changed_count),
        Section("Spent", "muted", spent, len(spent)),
    )
    return [section for section in found if section.items]


def _answer(delivery: Delivery) -> str:
    return " · ".join(wording.fate(delivery, 0))


def _awaited(one: Delivery) -> str:
    blocked = "is blocked, and " if one.contract and one.contract.blocker else ""
    return f"{blocked}waits for your verdict"


def _failure(delivery: Delivery) -> str:
    return (delivery.reason or "failed").replace("_", " ")


def _change(delivery: Delivery) -> str:
    counts = wording.change(delivery.change) if delivery.change else ""
    return f"{counts} {wording.worktree(delivery.branch)}" if delivery.branch else counts


def _spending(totals: AgentTotals) -> str:
    parts = (
        _counted(totals.requests, "request"),
        wording.span(totals.seconds),
        totals.tokens and f"{totals.tokens:,} tokens",
        totals.cost_usd and wording.dollars(totals.cost_usd),
    )
    return " · ".join(part for part in parts if part)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
