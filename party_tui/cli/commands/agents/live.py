"""Sessions that someone has open in a coding agent."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from party_tui.cli.framework.table import AS, CHANNEL, JSON, arg, command, flag
from runner.harness.registry import HARNESSES

if TYPE_CHECKING:
    from runner.live.edits import FileEdit

_LIVE = tuple(name for name, spec in HARNESSES.items() if spec.live)
_NEXT = {
    "claude": "Start claude here, or restart it. A mention of @{name} wakes it when it is idle.",
    "codex": "Start codex here and trust the folder. A mention of @{name} wakes it when idle.",
}


@command(
    "setup",
    arg("cli", choices=_LIVE, help="the agent that you open in this folder"),
    arg("--name", help="the agent's name (default: FOLDER-claude or FOLDER-codex)"),
    arg("--role", metavar="TEXT", default="", help="what it does, so that others find it"),
    flag("--remove", "take out all that setup put in this project"),
    AS,
    CHANNEL,
    JSON,
    example='party setup claude --name backend --role "owns the API"',
)
def setup(args: Namespace) -> None:
    """Put the claude or codex that you open in this folder in the room.

    Makes the agent, registers the MCP server and installs the skill. An idle
    session is then woken by a mention. Your other settings are kept, and no token
    is written in the project.
    """
    from pathlib import Path

    from party_tui.cli.framework.output import emit, note, say
    from runner.identity import enrolment, tying
    from runner.identity.home import Home
    from runner.job import refuse_in_job
    from runner.live import setup

    refuse_in_job("set up a project")
    project, home, agent, renewed = Path.cwd(), Home(), None, False
    # A file that cannot be edited is refused before any agent is made.
    changes = setup.plan(args.cli, project, None if args.remove else setup.Pin(home.path, ""))
    if not args.remove:
        key, channel = setup.pinned(args.cli, changes)
        if not home.identities():
            enrolment.set_up_local(home)
        acting = home.choose(args.as_name)
        known = acting if acting.kind == "agent" else home.agent_beside(acting, key)
        name = args.name or (known.key if known else setup.default_name(args.cli, project))
        if fresh := setup.renew(home, acting, name, args.channel):
            name, renewed = fresh.name, True
            note(f"The relay no longer knew the token of {name}, so it has a new one.")
        agent = setup.agent(home, acting, name, args.channel, args.role)
        tying.catch_up(home, agent)
        pin = setup.Pin(home.path, agent.key, args.channel or (channel if agent.key == key else ""))
        changes = setup.plan(args.cli, project, pin)
    changes = [change for change in changes if change.after != change.before]
    for change in changes:
        change.apply()
        if not args.json:
            say(_difference(change))
    if args.json:
        emit({"agent": agent and agent.address, "changed": [change.name for change in changes]})
    elif agent:
        since = "now" if changes or renewed else "already"
        say(f"{args.cli} in this folder is {since} {agent.address}.")
        note(_NEXT[args.cli].format(name=agent.name))
        if changes:
            note("The settings hold this machine's paths, so do not commit them.")
    elif changes:
        note("The agent is still a member. `party agent remove NAME` ends that.")
    else:
        say(f"Nothing to remove: this folder is not set up for {args.cli}.")


def _difference(change: FileEdit) -> str:
    verb = "Changed" if change.before and change.after else "Wrote" if change.after else "Removed"
    if not change.after or change.name.endswith(".md"):
        return f"{verb} {change.name}"
    return "\n  ".join([f"{verb} {change.name}", *change.settings()])


@command(
    "mcp",
    AS,
    CHANNEL,
    arg("--wait", type=int, metavar="S", help="how long wait and ask block (default: 50)"),
    arg("--wake", choices=_LIVE, help="wake the open session that starts this, when it is idle"),
    example="party mcp --as backend",
)
def mcp(args: Namespace) -> None:
    """Serve the room's tools to an MCP client, on standard input and output.

    It acts as one agent from start to end. Keep --wait below the time that the
    client allows a tool call.
    """
    from runner.mcp.actor import DEFAULT_WAIT, Actor
    from runner.mcp.server import Server

    server = Server(Actor(args.as_name, args.channel, max(args.wait or DEFAULT_WAIT, 1)))
    if args.wake:
        server.wake(args.wake)
    server.run()


@command("skill", example="party skill >> AGENTS.md")
def skill(args: Namespace) -> None:
    """Print the page that teaches any agent the room's etiquette."""
    from runner import live

    print(live.skill(), end="")


@command("hook", AS, example="party hook --as backend < event.json")
def hook(args: Namespace) -> int:
    """Wake an idle Claude Code session. `party setup claude` installs this."""
    from runner.live import hook

    return hook.run(args.as_name)
