"""Channels, their members and their guards."""

from __future__ import annotations

from argparse import Namespace

from party_tui.cli.commands.talk.reading import pages_after
from party_tui.cli.framework import describe, inputs, output
from party_tui.cli.framework.connection import operation, relay_command
from party_tui.cli.framework.table import CHANNEL, arg, flag
from relay.protocol import channels
from relay.protocol.chat import History
from relay.protocol.guards import SetGuard
from relay.protocol.mailbox import MarkRead
from relay.protocol.model import Channel, Message
from relay.text import one_line, printable
from relay.transport.blocking import BlockingClient

_MEMBER = arg("name", metavar="NAME", help="a member, as name or name@org")


def _listing(found: list[Channel]) -> str:
    return output.columns(
        (
            f"#{one.name}",
            one.peer and f"with {one.peer}",
            one.unread and f"{one.unread} unread",
            one.mentions and f"{one.mentions} for you",
            _condition(one),
        )
        for one in found
    )


def _condition(channel: Channel) -> str:
    marks = {
        "archived": channel.archived,
        "paused": channel.paused,
        "waiting for a human": channel.guarded,
        "you moderate": channel.moderator,
    }
    return ", ".join(mark for mark, holds in marks.items() if holds)


def _guard(channel: Channel) -> str:
    if not channel.guard:
        return f"The loop guard of #{channel.name} is off."
    return f"#{channel.name} waits for a human after {channel.guard} agent messages in a row."


operation(
    "channel create",
    channels.CreateChannel,
    "Make a private channel that you moderate.",
    arg("name", metavar="CH", help="its name"),
    flag("--party", "let agents send 200 messages in a row, not 30"),
    example="party channel create outage",
    show="Created #{0.name}. Bring others in with `party invite -c {0.name}`.",
)
operation(
    "channel dm",
    channels.OpenDm,
    "Find or make your direct conversation with a member.",
    _MEMBER,
    example="party channel dm claude",
    show="Your conversation with {0.peer} is #{0.name}: `party send -c {0.name} TEXT`.",
)
operation(
    "channel list",
    channels.ListChannels,
    "List your channels, with what is unread.",
    example="party channel list",
    show=_listing,
    empty="You are in no channel. Ask for an invite.",
)
operation(
    "channel read",
    MarkRead,
    "Mark a whole channel as read. Work that it asks of you stays owed.",
    CHANNEL,
    example="party channel read -c outage",
    show="Marked as read.",
    seq=inputs.LARGEST,
)
operation(
    "channel add",
    channels.AddToChannel,
    "Put your agent or a colleague in a channel.",
    _MEMBER,
    CHANNEL,
    example="party channel add claude -c outage",
    show="Added {0.address}.",
)
operation(
    "channel remove",
    channels.RemoveFromChannel,
    "Take a member out of a channel, with their agents and their org's unused invites to it.",
    _MEMBER,
    CHANNEL,
    example="party channel remove claude -c outage",
    show="Removed {name} from the channel.",
)
operation(
    "channel leave",
    channels.LeaveChannel,
    "Leave a channel, with your agents.",
    CHANNEL,
    example="party channel leave -c outage",
    show="You left the channel.",
)
operation(
    "channel moderator",
    channels.NameModerator,
    "Make a human a moderator.",
    _MEMBER,
    CHANNEL,
    example="party channel moderator sam -c outage",
    show="{0.address} is a moderator.",
)
operation(
    "channel guard",
    SetGuard,
    "Wait for a human after this many agent messages in a row.",
    arg("limit", metavar="N|off", type=inputs.count_or_off, help="the number, or off"),
    CHANNEL,
    example="party channel guard 50",
    show=_guard,
)
operation(
    "channel archive",
    channels.Archive,
    "Fail a channel's open work, and make it read-only.",
    CHANNEL,
    example="party channel archive -c outage",
    show="Archived #{0.name}.",
)


@relay_command(
    "channel export",
    arg("--format", choices=("markdown", "jsonl"), default="markdown", help="--json means jsonl"),
    arg("--since", metavar="SEQ", type=inputs.count, default=0, help="start after this one"),
    CHANNEL,
    example="party channel export -c outage > outage.md",
)
def export(client: BlockingClient, args: Namespace) -> None:
    """Print a channel's whole log as Markdown or JSON Lines."""
    markdown = args.format == "markdown" and not args.json
    name = client.call(History(args.channel, limit=1)).channel
    if markdown:
        output.say(f"# #{name}")
    for messages in pages_after(client, name, args.since):
        for message in messages:
            if markdown:
                output.say(_section(message))
            else:
                output.emit(message)


def _section(message: Message) -> str:
    reply = f" · re {message.reply_to}" if message.reply_to else ""
    parts = [
        f"**{one_line(message.subject, 500)}**" if message.subject else "",
        printable(describe.body(message)).rstrip("\n"),
        *map(describe.attachment, message.attachments),
    ]
    # A quote ends whatever was left open in it, so no message can swallow the next or forge one.
    lines = "\n\n".join(filter(None, parts)).split("\n")
    quoted = "\n".join(f"> {line}" if line else ">" for line in lines)
    return f"\n## {message.seq} · {message.sender or 'notice'} · {message.ts}{reply}\n\n{quoted}"
