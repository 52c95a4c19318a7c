"""Letting people in and shutting them out: invites, tokens and members."""

from __future__ import annotations

import shlex
from argparse import ArgumentParser, Namespace
from typing import Any

import msgspec

from party_tui.cli.commands.agents.agents import remove_member
from party_tui.cli.framework import describe, inputs, output
from party_tui.cli.framework.connection import connected, operation, relay_command
from party_tui.cli.framework.output import report
from party_tui.cli.framework.table import AS, CHANNEL, JSON, arg, command, flag
from relay import kept, limits
from relay.actions import linking
from relay.errors import Refusal
from relay.protocol import guards, members
from relay.protocol.machines import ListMachines, RevokeMachine
from relay.protocol.session import hash_secret, new_secret
from relay.text import fold
from relay.transport import links
from relay.transport.blocking import BlockingClient
from runner.identity import tokens
from runner.identity.home import Home
from runner.job import refuse_in_job


def _for_whom(parser: ArgumentParser) -> None:
    whom = parser.add_mutually_exclusive_group()
    whom.add_argument("--org", default="", help="for a guest from that org; needs -c")
    whom.add_argument("--agent", metavar="NAME", default="", help="for your agent, elsewhere")
    whom.add_argument("--self", action="store_true", help="for your own second machine")
    whom.add_argument(
        "--machine", metavar="NAME", default="", help="for a machine that only serves your agents"
    )


@command(
    "invite",
    _for_whom,
    flag("--history", "let the guest read what was said before they joined"),
    arg(
        "--expires",
        metavar="S",
        type=inputs.seconds,
        default=limits.INVITE_LIFETIME,
        help="how long it is good for: 1h, 2d (default: 7d)",
    ),
    CHANNEL,
    AS,
    JSON,
    example="party invite\nparty invite --org globex -c outage",
)
def invite(args: Namespace) -> None:
    """Print a one-time link that lets a colleague, a guest or a machine join."""
    if args.org and not args.channel:
        raise Refusal("usage", "A guest sees one channel, so --org needs -c CH to say which.")
    if args.history and not args.org:
        raise Refusal("usage", "--history goes with --org. Colleagues always see the history.")
    secret = new_secret()
    chosen = {"guest": args.org, "agent": args.agent, "self": args.self, "machine": args.machine}
    kind: Any = next(filter(chosen.get, chosen), "colleague")
    terms = kind, args.org, args.history, args.agent, args.expires, args.machine
    with connected(args) as client:
        request = members.Invite(args.channel, secret, *terms)
        invitation, link = client.run(linking.invite(request, client.keys))
        linked = client.call(ListMachines()) if args.machine else []
    print_link(args, link, msgspec.to_builtins(invitation))
    if any(fold(one.name) == fold(invitation.machine or "") for one in linked):
        output.note(f"Whichever machine redeems it takes the place of your {args.machine}.")
    if not args.json:
        until = describe.when(invitation.expires)
        output.note(f"It is redeemed with `party join LINK`, once, until {until}.")


def print_link(args: Namespace, link: str, more: dict[str, object]) -> None:
    local = links.parse(links.split_invite(link)[0]).is_local
    report(args, {"invite": link, **more, "local_only": local}, "{0[invite]}")
    if local:
        output.note(
            "This link works only on this machine. To reach others, run "
            "`party relay --listen 0.0.0.0:7447` and invite again."
        )


def _invitations(invitations: list[members.Invitation]) -> str:
    return output.columns(
        (
            one.id,
            f"{one.kind} {one.agent or one.machine or ''}",
            one.org,
            one.channel and f"#{one.channel}",
            f"until {describe.when(one.expires)}",
        )
        for one in invitations
    )


def _tokens(found: list[members.Token]) -> str:
    ids = {one.id for one in found}

    def place(one: members.Token) -> str:
        beside = f"ends with {one.ends_with}" if one.ends_with in ids else ""
        return "in use here" if one.current else beside

    return output.columns(
        (one.id, one.member, f"made {describe.when(one.created)}", place(one)) for one in found
    )


operation(
    "invite list",
    members.ListInvites,
    "List your unused invites; for an admin, everyone's.",
    example="party invite list",
    show=_invitations,
    empty="No unused invites.",
)
operation(
    "token list",
    members.ListTokens,
    "List your tokens and your agents', by id.",
    example="party token list",
    show=_tokens,
)


@command("token to-file", JSON, example="party token to-file")
def to_file(args: Namespace) -> None:
    """Move this home's tokens from the keyring to files that only you can read.

    Run it where the keyring is open, so that party also works where it is
    locked: over SSH, or as a service.
    """
    refuse_in_job("move tokens")
    home = Home()
    for one in home.identities():
        tokens.move_to_file(home.tokens_folder, one.slot, one.address)
        home.key_store.move_to_file(one.slot, one.address)
    report(args, None, lambda _: f"The tokens are in {home.tokens_folder}.")


@relay_command(
    "revoke invite",
    arg("which", metavar="ID|LINK", help="from `party invite list`, or the link; - reads it"),
    example="party revoke invite 3f2a1c9e",
)
def revoke_invite(client: BlockingClient, args: Namespace) -> None:
    """End an unused invite."""
    which = inputs.secret(args.which)
    which = links.split_invite(which)[1] if "/join/" in which else which
    report(args, client.call(members.RevokeInvite(which)), "Revoked the invite.")


@relay_command(
    "revoke token",
    arg("which", metavar="ID|TOKEN", help="from `party token list`, or the token; - reads it"),
    example="party revoke token - < leaked.txt",
)
def revoke_token(client: BlockingClient, args: Namespace) -> None:
    """End a token of yours or your agent's, and cut its connections.

    One of your own takes with it those of the agents that are kept in the same home.
    """
    which, before = inputs.secret(args.which), client.call(members.ListTokens())
    client.call(members.RevokeToken(which))
    named = {which.strip().lower(), hash_secret(which.partition(" ")[0])}
    ended = {one.id for one in before if any(name.startswith(one.id) for name in named)}
    also = ", ".join(dict.fromkeys(one.member for one in before if one.ends_with in ended))
    words = f"Revoked the token, and those kept with it: {also}." if also else "Revoked the token."
    report(args, None, lambda _: words)


@relay_command(
    "revoke machine",
    arg("name", metavar="NAME", help="from `party machines`"),
    example="party revoke machine box",
)
def revoke_machine(client: BlockingClient, args: Namespace) -> None:
    """End a machine's link, and cut off all of its agents at once.

    They stay members and their work waits, for a new link of the same name or
    for `party agent remove`.
    """
    machine = client.call(RevokeMachine(args.name))
    agents = f", and cut off {', '.join(machine.agents)}" if machine.agents else ""
    report(args, machine, lambda _: f"Revoked {machine.name}{agents}.")


@relay_command(
    "revoke approval",
    arg("agent", metavar="AGENT", help="your agent"),
    arg("which", metavar="ID|HOST|COMMAND", help="from `party grants AGENT`"),
    example="party revoke approval claude pypi.org",
)
def revoke_approval(client: BlockingClient, args: Namespace) -> None:
    """End an approval that you have kept, so that your agent asks again from its next turn."""
    grants = client.call(guards.ListGrants(args.agent))
    rules = {grant.who.removeprefix(kept.SUBJECT) for grant in grants if grant.id}
    if not (meant := sorted(rule for rule in rules if kept.is_named(rule, args.which))):
        listing = output.command(args, f"grants {shlex.quote(args.agent)}")
        raise Refusal("not_found", f"{args.agent} has no such kept approval. {listing} lists them.")
    for rule in meant:
        ended = client.call(guards.SetGrant(args.agent, kept.SUBJECT + rule, "default"))
        words = f"{ended.agent} must ask again to {kept.in_words(rule)}."
        output.emit(ended) if args.json else output.say(words)


@command(
    "revoke member",
    arg("name", metavar="NAME", help="your agent or, for an admin, anyone"),
    AS,
    JSON,
    example="party revoke member sam@globex",
)
def revoke_member(args: Namespace) -> None:
    """Remove a member from the relay, with their agents. Their open work fails.

    For a person, it also ends the unused invites that could let them back:
    those that they made, and all that are for their org.
    """
    remove_member(args, args.name)
