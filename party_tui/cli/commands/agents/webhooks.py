"""Waking an agent, or reaching a phone, by HTTP."""

from __future__ import annotations

import os
from argparse import Namespace
from base64 import b64encode

import msgspec

from party_tui import served_page
from party_tui.cli.framework import inputs, output
from party_tui.cli.framework.connection import operation, relay_command
from party_tui.cli.framework.output import report
from party_tui.cli.framework.table import arg
from relay.protocol.webhooks import ListWebhooks, RemoveWebhook, SetWebhook, Webhook
from relay.transport.blocking import BlockingClient
from runner.identity.home import Home

_AGENT = arg("--agent", metavar="NAME", default="", help="your agent's webhook, not your own")


@relay_command(
    "webhook set",
    arg("url", metavar="URL", help="where to post; - reads standard input"),
    _AGENT,
    arg("--format", choices=("json", "ntfy", "slack"), default="json", help="default: json"),
    arg("--page", metavar="URL", help="your web page, for links (default: this home's, if served)"),
    example="party webhook set https://ntfy.example/my-topic --format ntfy\n"
    "party webhook set https://ci.example/wake --agent deployer",
)
def set_webhook(client: BlockingClient, args: Namespace) -> None:
    """Push your mentions and decisions to a URL, or wake your agent by one.

    As ntfy or slack it pushes your answers too, and links each to the web page.
    It prints the signing secret (Standard Webhooks) this once.
    """
    url, secret = inputs.secret(args.url), "whsec_" + b64encode(os.urandom(33)).decode()
    page = "" if args.format == "json" else args.page or served_page.url(Home()) or ""
    webhook = client.call(SetWebhook(url, secret, args.format, args.agent, page))
    if not args.json:
        output.note(f"{webhook.member} is reached at {webhook.target}. Its secret, shown once:")
    report(args, msgspec.to_builtins(webhook) | {"secret": secret}, "{0[secret]}")


def _listing(webhooks: list[Webhook]) -> str:
    return output.columns(
        (one.member, one.format, one.target, one.last_error and f"last error: {one.last_error}")
        for one in webhooks
    )


operation(
    "webhook list",
    ListWebhooks,
    "List your webhook and your agents', with the last error of each.",
    example="party webhook list",
    show=_listing,
    empty="No webhooks. Set one with `party webhook set URL`.",
)
operation(
    "webhook remove",
    RemoveWebhook,
    "Remove your webhook, or your agent's.",
    _AGENT,
    example="party webhook remove --agent deployer",
    show="Removed the webhook.",
)
