"""What a model reads: short, paged, and with others' words set apart from ours.

A body is quoted line by line, and any other text of theirs is one JSON string. So a line that
does not start with `>` is always the server's own.
"""

from __future__ import annotations

import json
import time
from collections.abc import Sequence

from relay import wording
from relay.actions import options
from relay.actions.asking import Asked
from relay.actions.waiting import Woken
from relay.errors import next_step
from relay.protocol.mailbox import InboxItem
from relay.protocol.model import Contract, Delivery, Member, Message, Page, Wrapup
from relay.protocol.work import Story
from relay.text import one_line, printable
from runner.mcp.advice import LIVE_TOOLS

BODY_PAGE = 6000  # characters
PREVIEW = 400
ROWS = 20
MESSAGES = 10


def ref(item: Message | Delivery | InboxItem) -> str:
    return f"{item.channel}/{item.seq}"


def string(text: str, width: int = 120) -> str:
    return exact_string(one_line(text, width))


def exact_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def quote(text: str) -> str:
    return "\n".join(f"> {line}" for line in printable(text).splitlines())


def excerpt(text: str, source: str, offset: int = 0, size: int = BODY_PAGE) -> str:
    """`source` holds the arguments with which `read` goes on."""
    end = offset + size
    if end >= len(text):
        return quote(text[offset:])
    if (line_end := text.rfind("\n", offset + size // 2, end)) > 0:
        end = line_end + 1
    return lines(quote(text[offset:end]), f"{len(text) - end} more: read {source} offset={end}")


def lines(*parts: str | None) -> str:
    return "\n".join(filter(None, parts))


def rows(items: Sequence[str], offset: int, if_none: str) -> str:
    more = f"More: offset={offset + ROWS}" if len(items) > offset + ROWS else None
    return lines(*items[offset : offset + ROWS], more) or if_none


def message(item: Message, me: str, offset: int = 0, size: int = BODY_PAGE) -> str:
    mine = next((one for one in item.deliveries if one.to == me), None)
    others = [one.to for one in item.deliveries if one.to != me]
    to = ["you"] * bool(mine) + (others if len(others) < 4 else [f"{len(others)} others"])
    header = _words(
        ref(item),
        item.kind != "message" and item.kind,
        item.sender and f"from {item.sender}",
        bool(to) and f"to {', '.join(to)}",
        item.reply_to is not None and f"re {item.reply_to}",
        item.subject and string(item.subject),
        mine and mine.contract and _contract(mine.contract),
        item.redacted and "(erased)",
    )
    files = (
        f"file {number}: {string(file.name)} {file.size} bytes"
        for number, file in enumerate(item.attachments, 1)
    )
    return lines(header, excerpt(item.body, f"id={ref(item)}", offset, size), *files, change(item))


def change(of: Message | Delivery) -> str:
    return _words(
        of.change and f"changed {wording.change(of.change)}",
        of.branch and wording.worktree(string(of.branch, 200)),
    )


def page(found: Page, me: str) -> str:
    shown = (message(one, me, size=PREVIEW) for one in found.messages)
    return lines(f"Older: before={found.cursor}" if found.more else None, *shown) or "No messages."


def owed(item: Message, me: str) -> str | None:
    """What is left to do about a request to `me`, or an answer to a contract of theirs."""
    if item.contract:
        step = options.what_is_due(item, me)
        return lines(wording.returned(item.contract), LIVE_TOOLS.sentence(step))
    if options.acceptable(item, me):
        return f"Take it on with work action=accept, and end it with reply id={ref(item)}."
    return f"End it with reply id={ref(item)}." if options.owed(item, me) else None


def receipt(sent: Message) -> str:
    return lines(f"Sent {ref(sent)}.", *map(fate, sent.deliveries))


def fate(delivery: Delivery) -> str:
    # Activity and detail are the other side's words.
    state, *rest = wording.fate(delivery, time.time())
    return _words(
        f"{delivery.to}: {state}",
        *(string(part) if part == delivery.activity else f"({part})" for part in rest),
        delivery.detail and string(delivery.detail, 300),
        delivery.contract and _contract(delivery.contract),
        change(delivery),
    )


def answers(asked: Asked) -> str:
    size = max(BODY_PAGE // (len(asked.answers) or 1), PREVIEW // 4)
    parts = [f"Sent {ref(asked.request)}."]
    for one in asked.answers:
        if one.answer_seq is None:
            parts.append(fate(one))
        else:
            source = f"{one.channel}/{one.answer_seq}"
            files = f" with {len(one.attachments)} file(s)" if one.attachments else ""
            parts.append(f"{source} answer from {one.to}{files}")
            parts.append(excerpt(one.answer or "", f"id={source}", size=size))
            parts.append(change(one))
    if unfinished := asked.unfinished:
        # Waiting again is of more use to a model than looking at where the request stands.
        step = next_step("wait") if unfinished.code == "timeout" else unfinished.next
        parts.append(f"{unfinished.message} {LIVE_TOOLS.sentence(step)}")
    return lines(*parts)


def wakeup(woken: Woken, me: str) -> str:
    assert woken.message
    shown = message(woken.message, me)
    if woken.wrapup:
        return lines(shown, wrapup(woken.wrapup, me))
    if woken.kind == "guard":
        return lines(shown, "Send nothing more until a human has spoken.")
    return lines(shown, owed(woken.message, me))


def inbox_row(item: InboxItem) -> str:
    return _words(
        ref(item),
        "owed" if item.owed else "unread",
        item.kind != "message" and item.kind,
        item.sender and f"from {item.sender}",
        item.reply_to is not None and f"re {item.reply_to}",
        item.subject and string(item.subject),
        item.due and f"due {wording.clock(item.due, time.time())}",
        f"{item.size} bytes",
    )


def member_row(member: Member, me: str) -> str:
    status, *rest = ["you"] if member.address == me else wording.presence(member, time.time())
    particulars = (string(part) if part == member.activity else part for part in rest)
    return _words(
        member.address,
        f"({', '.join([member.kind, status, *particulars])})",
        member.runner and f"runs {string(', '.join(wording.runs_with(member)))}",
        (place := wording.whereabouts(member)) and f"at {string(place)}",
        member.role and string(member.role, 200),
    )


def work_row(delivery: Delivery) -> str:
    return f"{ref(delivery)} {delivery.sender} -> {fate(delivery)} {string(delivery.summary, 60)}"


def story_row(story: Story) -> str:
    answer = story.answer_seq is not None and f"Its answer is {story.channel}/{story.answer_seq}."
    return _words(fate(story), string(story.story, 600), answer)


def wrapup(round: Wrapup, me: str) -> str:
    head = f"Wrap-up {round.version} in {round.channel} is {round.state}"
    if round.state == "closed":
        return f"{head}: everyone agreed. Stop waiting, reply to what you owe, and tell your user."
    if round.state != "open":
        return f"{head}. The team is not done: finish the work, then start another."
    step = "wait brings the outcome."
    if me in round.waiting:
        step = f"If you agree: wrapup action=ready version={round.version} channel={round.channel}"
    return f"{head}, waiting for {', '.join(round.waiting)}. {step}"


def _contract(contract: Contract) -> str:
    notes = _words(
        contract.due and f"due {wording.clock(contract.due, time.time())}",
        contract.accepted and "taken",
        contract.blocker and "blocker",
        contract.verdict and f"verdict {contract.verdict}",
    )
    return f"[{_words('contract', notes)}]"


def _words(*parts: object) -> str:
    return " ".join(str(part) for part in parts if part)
