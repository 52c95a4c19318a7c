"""Messages and deliveries as lines of text."""

from __future__ import annotations

import time

from relay import wording
from relay.protocol.model import OPEN_STATES, Attachment, Delivery, Message
from relay.text import one_line, printable

INDENT = "    "


def indented(text: str) -> str:
    """Later lines of a user's text are indented, so that none can pass for a line of ours."""
    return f"\n{INDENT}".join(printable(text).rstrip("\n").splitlines())


def when(stamp: str | None) -> str:
    return wording.clock(stamp, time.time()) if stamp else ""


def heading(message: Message) -> str:
    marks = [
        f"re {message.reply_to}" if message.reply_to else "",
        "decision" if message.kind == "decision" else "",
        "late" if message.late else "",
    ]
    marked = f" ({', '.join(filter(None, marks))})" if any(marks) else ""
    return f"{message.seq} {when(message.ts)} {message.sender or 'notice'}{marked}"


def body(message: Message) -> str:
    return "[redacted]" if message.redacted else message.body


def attachment(file: Attachment) -> str:
    return f"attached: {one_line(file.name, 255)} ({wording.size(file.size)})"


def entry(message: Message) -> str:
    """A message as one entry of a log."""
    subject = f"[{one_line(message.subject, 500)}] " if message.subject else ""
    files = "".join(f"\n{INDENT}{attachment(file)}" for file in message.attachments)
    changed = f"\n{INDENT}{words}" if (words := change(message)) else ""
    return f"{heading(message)}: {subject}{indented(body(message))}{files}{changed}"


def change(of: Message | Delivery) -> str:
    """What its turns did to a repository, and in which worktree."""
    counts = wording.change(of.change) if of.change else ""
    branch = of.branch and wording.worktree(one_line(of.branch, 200))
    return " ".join(filter(None, (counts, branch)))


def fate(delivery: Delivery) -> str:
    parts = wording.fate(delivery, time.time())
    parts += filter(None, [change(delivery), terms(delivery)])
    return one_line(", ".join(parts), 400)


def terms(delivery: Delivery) -> str:
    """Where its contract stands, if it is one."""
    if not (contract := delivery.contract):
        return ""
    if contract.verdict:
        return f"closed as {contract.verdict}"
    untaken = " not yet taken on" * (delivery.state in OPEN_STATES)
    parts = ["contract taken on" if contract.accepted else f"contract{untaken}"]
    parts += ["blocker reported"] if contract.blocker else []
    parts += [f"due {when(contract.due)}"] if contract.due else []
    return ", ".join(parts)


def receipt(delivery: Delivery) -> str:
    return f"{wording.short(delivery.to, delivery.sender)}: {fate(delivery)}"


def posted(message: Message) -> str:
    """Where a message landed, and a receipt for each recipient."""
    place = f"Posted {message.seq} in #{message.channel}."
    return "\n".join([place, *map(receipt, message.deliveries)])
