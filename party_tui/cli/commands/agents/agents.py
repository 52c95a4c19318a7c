"""Your agents: making them, and setting what they may do, for whom and how much."""

from __future__ import annotations

import re
import shlex
from argparse import Namespace

from party_tui.cli.commands.identities.identities import as_object
from party_tui.cli.framework import inputs, output
from party_tui.cli.framework.connection import connected, operation, relay_command
from party_tui.cli.framework.output import report
from party_tui.cli.framework.table import AS, CHANNEL, JSON, arg, command, flag
from relay import kept, wording
from relay.actions import grants, linking
from relay.actions.settings import set_agent
from relay.errors import Refusal, next_step
from relay.protocol import guards
from relay.protocol.members import RemoveMember
from relay.protocol.model import LEVELS
from relay.text import encodable, fold
from relay.transport.blocking import BlockingClient
from runner.identity import enrolment
from runner.identity.home import Home

_NAME = arg("agent", metavar="NAME", help="your agent")
_AGENT = arg("agent", metavar="AGENT", help="your agent")
_WHO = arg("who", metavar="WHO", help="a member, or *@ORG for everyone there")


@command(
    "agent add",
    arg("name", metavar="NAME", help="1 to 32 letters, digits, - or _"),
    arg("--role", metavar="TEXT", type=encodable, default="", help="what it is for"),
    CHANNEL,
    AS,
    JSON,
    example="party agent add reviewer --role 'Reviews every patch'",
)
def add(args: Namespace) -> None:
    """Make an agent of yours, store it in this home, and put it in the channel."""
    home = Home()
    agent = enrolment.add_agent(home, home.choose(args.as_name), args.name, args.channel, args.role)
    report(args, as_object(home, agent), lambda _: f"Added {agent.address}.")
    if not args.json:
        output.note(_how_to_serve(agent.name, args.as_name))


def _how_to_serve(name: str, as_name: str | None) -> str:
    from runner.harness.registry import CODING_CLIS

    named = [word for word in re.findall("[a-z]+", fold(name)) if word in CODING_CLIS]
    serve = f"party serve --name {name} --runner {named[0] if named else 'claude'}"
    whose = f" --as {shlex.quote(as_name)}" if as_name else ""
    return f"Serve it with `{serve}{whose}`{'' if named else ', or another --runner'}."


@relay_command(
    "agent token",
    _NAME,
    flag(
        "--no-key",
        "leave the key out, for a client of your own; it can prove nothing",
    ),
    example="party agent token reviewer > token.txt",
)
def token(client: BlockingClient, args: Namespace) -> None:
    """Issue one more token of your agent, and print it this once.

    It is two words. The second is the agent's key, which stays with its client.
    """
    issued, secret = client.run(
        linking.issue_token(args.agent, None if args.no_key else client.keys)
    )
    report(args, {"token": secret, "id": issued.id, "member": issued.member}, "{0[token]}")


@relay_command(
    "agent set",
    _NAME,
    arg("--model", metavar="M", type=encodable, help="as its CLI names it; `default` unsets it"),
    arg("--effort", metavar="E", type=encodable, help="such as low or high; `default` unsets it"),
    example="party agent set claude --model opus --effort high",
)
def set_(client: BlockingClient, args: Namespace) -> None:
    """Change your agent's model or effort, from anywhere. It holds from the next turn.

    It outlasts the runner and comes before its --model. `party who` shows the
    new value once the runner has checked your proof.
    """
    if args.model is None and args.effort is None:
        raise Refusal("usage", "Say what to set, with --model or --effort. `party who` shows both.")
    client.run(set_agent(args.agent, args.model, args.effort))
    report(args, None, "Set. It holds from the next turn of {agent}.")
    shown = "`party who` shows it once a runner has taken it, which one older than 0.2.0 does not."
    output.advise(args, shown)


@command("agent remove", _NAME, AS, JSON, example="party agent remove reviewer")
def remove(args: Namespace) -> None:
    """Remove your agent for good. Its open work fails and its tokens end."""
    remove_member(args, args.agent)


def remove_member(args: Namespace, name: str) -> None:
    home = Home()
    remover = home.choose(args.as_name)
    with connected(args) as client:
        client.call(RemoveMember(name))
    for one in home.find(name):
        if one.url == remover.url and not enrolment.is_still_a_member(home, one):
            home.forget(one)
    report(args, None, lambda _: f"Removed {name}.")


def _grant_row(grant: guards.Grant) -> tuple[str, str]:
    how_long = kept.how_long(grant.channel, grant.thread)
    if not grant.id:
        return grant.who, f"{grant.level}, {how_long}" if grant.thread else grant.level
    may = kept.in_words(grant.who.removeprefix(kept.SUBJECT))
    return f"approval {grant.id}", f"may {may}, {how_long}"


def _grant(grant: guards.Grant) -> str:
    return f"{grant.who} -> {grant.agent}: {grant.level}"


def _budget(budget: guards.Budget) -> str:
    turns = f"of {budget.turns} turns" if budget.turns else "turns (no limit)"
    usd = f"of {wording.dollars(budget.usd)}" if budget.usd else "(no limit)"
    return (
        f"{budget.agent}: {budget.turns_used} {turns} this hour, "
        f"{wording.dollars(budget.usd_used)} {usd} today"
    )


@relay_command(
    "allow",
    _WHO,
    _AGENT,
    arg(
        "--access",
        dest="level",
        metavar="TIER",
        type=fold,
        choices=(*LEVELS[1:], "default"),
        default="read-only",
        help="read-only (unless given), workspace-write or full; "
        "ask asks you each time, and default drops the grant",
    ),
    example="party allow '*@globex' claude\nparty allow sam claude --access workspace-write",
)
def allow(client: BlockingClient, args: Namespace) -> None:
    """Let a member or an org give your agent work without asking you."""
    report(args, client.call(guards.SetGrant(args.agent, args.who, args.level)), _grant)
    owner_key = client.welcome.owner_key
    if owner_key and client.keys and client.keys.id != owner_key:
        output.note(
            "This machine does not have your owner key, so an agent that checks will not believe "
            "that yet. Run `party key confirm` where the key is."
        )


@relay_command("block", _WHO, _AGENT, example="party block '*@globex' claude")
def block(client: BlockingClient, args: Namespace) -> None:
    """Refuse new work from a member or an org for your agent.

    It names what that leaves: a turn that is running, and a member of the org
    who has a grant of their own.
    """
    granted = client.run(grants.set_grant(guards.SetGrant(args.agent, args.who, "blocked")))
    report(args, granted.grant, _grant)
    for one in granted.exempt:
        also = output.command(args, f"block {one.who} {one.agent}")
        output.advise(args, f"{one.who} keeps their own grant: {one.level}. To end it: {also}.")
    for work in granted.running:
        stop = next_step("cancel", channel=work.channel, seq=work.seq, to=work.to)
        output.advise(args, f"Request {work.seq} of {work.sender} is still running.", stop)


operation(
    "grants",
    guards.ListGrants,
    "List your agent's standing grants, and the approvals that you have kept.",
    _AGENT,
    example="party grants claude",
    show=lambda listed: output.columns(map(_grant_row, listed)),
    empty="No grants. You get workspace-write, your org read-only, and other orgs must ask.",
)
operation(
    "budget",
    guards.SetBudget,
    "Show or set your agent's wake budget. A limit of 0 is none.",
    _NAME,
    arg("--turns", metavar="N", type=inputs.count, help="turns an hour"),
    arg("--usd", metavar="X", type=inputs.dollars, help="dollars a UTC day"),
    example="party budget claude --turns 20 --usd 5",
    show=_budget,
)

_PAUSING = (
    arg("agent", metavar="NAME", nargs="?", help="your agent; without one, the whole channel"),
    CHANNEL,
)


@relay_command("pause", *_PAUSING, example="party pause claude")
def pause(client: BlockingClient, args: Namespace) -> None:
    """Hold new work for your agent, or in a channel. Running turns finish."""
    if args.agent:
        report(args, client.call(guards.PauseAgent(args.agent, True)), "Paused {agent}.")
    else:
        report(args, client.call(guards.PauseChannel(args.channel)), "Paused #{0.name}.")


@relay_command("resume", *_PAUSING, example="party resume claude")
def resume(client: BlockingClient, args: Namespace) -> None:
    """Lift a pause; also an agent's usage limit or outage, or a channel's guard."""
    if args.agent:
        report(args, client.call(guards.PauseAgent(args.agent, False)), "Resumed {agent}.")
    else:
        report(args, client.call(guards.ResumeChannel(args.channel)), "Resumed #{0.name}.")
