"""What you owe or have not read, and single messages."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import msgspec

from party_tui.cli.framework import attachments, describe, inputs, output
from party_tui.cli.framework.connection import operation, relay_command
from party_tui.cli.framework.inputs import ATTACH, SEQ
from party_tui.cli.framework.output import report
from party_tui.cli.framework.table import ANY_CHANNEL, CHANNEL, arg, flag
from relay import limits, wording
from relay.actions import options, sending, waiting
from relay.errors import next_step
from relay.protocol.chat import Redact
from relay.protocol.mailbox import Ack, Inbox, InboxItem, Read, Unread
from relay.protocol.model import Message
from relay.text import encodable, one_line
from relay.transport import transfer
from relay.transport.blocking import BlockingClient


def _inbox(items: list[InboxItem]) -> str:
    return output.columns(
        (
            f"#{item.channel}",
            item.seq,
            describe.when(item.ts),
            item.sender or "notice",
            "owed" if item.owed else "unread",
            item.kind + (f" re {item.reply_to}" if item.reply_to else ""),
            wording.size(item.size),
            item.due and f"due {describe.when(item.due)}",
            item.subject or item.preview,
        )
        for item in items
    )


@relay_command(
    "inbox",
    arg("--limit", metavar="N", type=inputs.positive, help="how many (default: 200)"),
    ANY_CHANNEL,
    example="party inbox --as reviewer",
)
def inbox(client: BlockingClient, args: Namespace) -> None:
    """List what you owe or have not read, oldest first."""
    limit = args.limit or Inbox().limit
    items = client.call(Inbox(args.channel or "", min(limit + 1, limits.LISTED)))
    report(args, items[:limit], _inbox, "Nothing is owed or unread.")
    if len(items) == limits.LISTED <= limit:
        output.advise(args, "No more can be listed at once. Read or answer some first.")
    elif items[limit:]:
        output.advise(args, f"These are the oldest {limit}, and there are more. Raise --limit.")


@relay_command(
    "read",
    SEQ,
    arg("--save", metavar="DIR", type=Path, help="save its attachments; no file is replaced"),
    CHANNEL,
    example="party read 42 --save .",
)
def read(client: BlockingClient, args: Namespace) -> None:
    """Print one message and mark it read. What it asks of you is taken on, and stays owed."""
    message = client.call(Read(args.channel, args.seq))
    saved = attachments.save(client, message, args.save) if args.save else []
    if args.json:
        output.emit(msgspec.to_builtins(message) | {"saved": [encodable(str(p)) for p in saved]})
        return
    output.say(_letter(message))
    for file, path in zip(message.attachments, saved, strict=False):
        taken = path.name != transfer.safe_name(file.name)
        output.note(f"Saved {path}" + " (its own name was taken, and that file is kept)" * taken)
    if message.attachments and not args.save:
        output.advise_after_text(args, next_step("save", channel=message.channel, seq=message.seq))
    if client.welcome.job is None:
        me, wrapup = client.welcome.me.address, client.run(waiting.proposed_by(message))
        step = options.for_wrapup(wrapup, me) if wrapup else options.what_is_due(message, me)
        output.advise_after_text(args, step)


def _letter(message: Message) -> str:
    head = [
        f"#{message.channel} {describe.heading(message)}",
        *([f"subject: {one_line(message.subject, 500)}"] if message.subject else []),
        *(f"to {describe.receipt(delivery)}" for delivery in message.deliveries),
        *map(describe.attachment, message.attachments),
        *filter(None, [describe.change(message)]),
        *([wording.returned(message.contract)] if message.contract else []),
    ]
    return "\n".join([*head, "", describe.body(message).rstrip("\r\n")])


@relay_command(
    "reply",
    SEQ,
    inputs.text("body", "the answer", limits.ATTACHMENT),
    ATTACH,
    inputs.DIFF,
    flag("--blocker", "for a contract: this says why it cannot be done"),
    CHANNEL,
    example="party reply 42 'Fixed in 3f2a1c9.' --as reviewer",
)
def reply(client: BlockingClient, args: Namespace) -> None:
    """Answer a request that was sent to you."""
    with output.StatusLine() as line:
        files = attachments.to_send(args.attach, line) + attachments.diff(args)
        answer = client.run(
            sending.reply(args.channel, args.seq, args.body, files, blocker=args.blocker)
        )
    report(args, answer, describe.posted)


operation(
    "ack",
    Ack,
    "End a request that was sent to you, without an answer.",
    SEQ,
    CHANNEL,
    example="party ack 42",
    show="Acknowledged {seq}.",
)
operation(
    "unread",
    Unread,
    "Put a message back in your inbox.",
    SEQ,
    CHANNEL,
    example="party unread 42",
    show="{seq} is unread again.",
)
operation(
    "redact",
    Redact,
    "Erase a message's text and attachments for good, and cancel its work.",
    SEQ,
    CHANNEL,
    example="party redact 42",
    show="Erased {seq}. If it held a secret, replace the secret too: it may have been read.",
)
