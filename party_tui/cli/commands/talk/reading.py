"""What was said, and who is there."""

from __future__ import annotations

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

from party_tui.cli.framework import describe, inputs, output
from party_tui.cli.framework.connection import relay_command
from party_tui.cli.framework.output import each, report
from party_tui.cli.framework.table import ANY_CHANNEL, CHANNEL, arg
from relay import wording
from relay.protocol.chat import History, Search, Who
from relay.protocol.frames import Op
from relay.protocol.model import Member, Message, Page
from relay.transport.blocking import BlockingClient

_PAGE = 1000
_USUAL = 50
_LIMIT = arg("--limit", metavar="N", type=inputs.positive, help=f"how many (default: {_USUAL})")
_entries = each(describe.entry)


@relay_command(
    "history",
    arg("--since", metavar="SEQ", type=inputs.count, help="all after this one, or --limit of them"),
    _LIMIT,
    arg("--thread", metavar="SEQ", type=inputs.count, help="only that message's thread"),
    CHANNEL,
    example="party history --since 120 --json",
)
def history(client: BlockingClient, args: Namespace) -> None:
    """Print messages, oldest first."""
    if args.since is not None:
        for messages in pages_after(client, args.channel, args.since, args.limit, args.thread):
            report(args, messages, _entries)
        return
    messages = _newest(
        client,
        lambda before, limit: History(args.channel, None, before, limit, args.thread),
        args.limit,
    )
    if messages:
        report(args, messages, _entries)
    else:
        output.advise(args, f"No messages yet. Post one with {output.command(args, 'send TEXT')}.")


@relay_command(
    "search",
    arg("words", metavar="WORDS", nargs="+", help="all must be there, in any letter case"),
    _LIMIT,
    ANY_CHANNEL,
    example="party search connection refused",
)
def search(client: BlockingClient, args: Namespace) -> None:
    """Print the newest messages that hold these words, oldest first."""
    words = " ".join(args.words)
    messages = _newest(
        client,
        lambda before, limit: Search(args.channel, words, before, limit, all_channels=True),
        args.limit,
    )
    show = _entries if args.channel else each(lambda one: f"#{one.channel} {describe.entry(one)}")
    report(args, messages, show, "No message has all of those words.")


@relay_command(
    "who",
    arg("words", metavar="WORDS", nargs="*", help="search names and roles"),
    CHANNEL,
    example="party who api",
)
def who(client: BlockingClient, args: Namespace) -> None:
    """List a channel's members, with their presence and roles."""
    members = client.call(Who(args.channel, " ".join(args.words)))
    roster = partial(_roster, me=client.welcome.me)
    report(args, members, roster, "Nobody's name or role has those words.")


def pages_after(
    client: BlockingClient,
    channel: str,
    since: int,
    limit: int | None = None,
    thread: int | None = None,
) -> Iterator[list[Message]]:
    while limit is None or limit > 0:
        page = client.call(History(channel, since, None, min(limit or _PAGE, _PAGE), thread))
        if page.messages:
            yield page.messages
        if not page.more:
            return
        since, limit = page.cursor, limit and limit - len(page.messages)


def _newest(
    client: BlockingClient, page_before: Callable[[int | None, int], Op[Page]], limit: int | None
) -> list[Message]:
    newest_first: dict[tuple[str, int], Message] = {}  # a hit that comes meanwhile shifts a search
    wanted, before = limit or _USUAL, None
    while len(newest_first) < wanted:
        page = client.call(page_before(before, min(wanted - len(newest_first), _PAGE)))
        newest_first |= {(one.channel, one.seq): one for one in reversed(page.messages)}
        if not page.more:
            break
        before = page.cursor
    return [*reversed(newest_first.values())]


def _roster(members: list[Member], me: Member) -> str:
    now = time.time()
    return output.columns(
        (
            one.address,
            f"agent of {_owner(one)}" if one.kind == "agent" else _standing(one),
            "you" if one.id == me.id else ", ".join(wording.presence(one, now)),
            ", ".join(wording.runs_with(one)),
            wording.whereabouts(one),
            one.role,
        )
        for one in members
    )


def _owner(agent: Member) -> str:
    org, _, name = agent.account.partition(":")
    return f"{name}@{org}"


def _standing(human: Member) -> str:
    return "admin" if human.admin else "moderator" if human.moderator else human.kind
