"""Posting, and waiting for the answers."""

from __future__ import annotations

import re
from argparse import Namespace

from party_tui.cli.framework import describe, inputs, output
from party_tui.cli.framework.connection import connected, relay_command
from party_tui.cli.framework.output import report
from party_tui.cli.framework.table import AS, CHANNEL, JSON, arg, command, flag
from relay.actions import sending
from relay.errors import Refusal
from relay.protocol.chat import Send
from relay.text import encodable
from relay.transport.blocking import BlockingClient
from runner import job

_SENDING = (
    inputs.text("body", "the message"),
    arg(
        "--to",
        metavar="NAME",
        action="append",
        default=[],
        help="a recipient; the text is then not scanned for mentions",
    ),
    flag("--literal", "do not scan the text for mentions"),
    flag("--fyi", "leave it in their inbox, and wake nobody"),
    arg("--reply-to", metavar="SEQ", type=inputs.count, help="post in that message's thread"),
    flag("--new", "start a fresh model session"),
    arg("--subject", metavar="S", type=encodable, help="one line, shown in inboxes"),
    inputs.ATTACH,
    inputs.DIFF,
    arg("--key", metavar="K", help="repeating the command with this key posts only once"),
    flag("--contract", "the work needs your verdict: see `party close`"),
    arg("--due", metavar="WHEN", type=inputs.due, help="a contract due in 30m, or at 17:00"),
)


@relay_command(
    "send",
    *_SENDING,
    CHANNEL,
    example="party send '@claude why does the build fail?' --attach build.log\n"
    "git diff | party send - --to codex --subject 'Please review'",
)
def send(client: BlockingClient, args: Namespace) -> None:
    """Post a message, and print a receipt for each recipient."""
    with output.StatusLine() as line:
        sent = client.run(
            sending.send(_message(client, args), _files(args, line), args.key or None)
        )
    report(args, sent, describe.posted)


@command(
    "ask",
    *_SENDING,
    inputs.TIMEOUT,
    flag("--verbose", "also print the steps, on standard error"),
    CHANNEL,
    AS,
    JSON,
    example="party ask '@claude @codex which of you would rename this API?' --timeout 10m",
)
def ask(args: Namespace) -> None:
    """Post a request, wait, and print the answers.

    It exits 1 if a recipient fails, and 5 on a timeout. The request stays
    open when you stop waiting. Inside a job it returns at once: the job is
    resumed with the answers.
    """
    from party_tui.cli.commands.talk import answers

    if args.fyi:
        raise Refusal("usage", "--fyi asks for no answer. Use `party send --fyi`.")
    with connected(args) as client:
        line = output.StatusLine()
        asked = answers.ask(client, _message(client, args), _files(args, line), line, args)
        answers.show(asked, args)


def _files(args: Namespace, line: output.StatusLine) -> list[sending.File]:
    if not args.attach and args.diff is None:
        return []
    from party_tui.cli.framework import attachments

    return attachments.to_send(args.attach, line) + attachments.diff(args)


def _message(client: BlockingClient, args: Namespace) -> Send:
    if not (args.fyi or args.as_name):
        job.before_hand_off(job.current())
    post = Send(
        args.channel,
        args.body,
        to=[name.strip() for names in args.to for name in names.split(",")],
        literal=args.literal,
        fyi=args.fyi,
        reply_to=args.reply_to,
        subject=args.subject,
        contract=args.contract,
        due=args.due,
        new_session=args.new,
    )
    names = post.to or re.findall(r"(?<!\w)@", post.body)  # in @ann@acme, one counts
    if names[1:] and not (args.fyi or args.json):
        from relay.actions import contests

        if mixing := client.run(contests.before_sending(post, client.welcome.me.address)):
            output.note(f"{mixing} To keep them apart, serve each with --worktree.")
    return post
