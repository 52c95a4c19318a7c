"""`party serve`: make an agent wakeable from this machine."""

from __future__ import annotations

import os
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from party_tui.cli.framework import inputs, output
from party_tui.cli.framework.table import AS, CHANNEL, JSON, Argument, arg, command, flag
from relay import limits
from relay.errors import Refusal
from relay.protocol.model import TIERS
from relay.text import fold
from runner.harness.registry import HARNESSES

if TYPE_CHECKING:
    from runner.identity.home import Home, Identity
    from runner.serve.settings import Settings


def _between(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise ArgumentTypeError(f"must be from {low} to {high}")
        return value

    return number


def _many(name: str, metavar: str, help: str) -> Argument:
    return arg(name, action="append", default=[], metavar=metavar, help=f"{help} (repeatable)")


@command(
    "serve",
    arg("channels", nargs="*", metavar="CH", help="serve only these (default: all its channels)"),
    arg("--runner", required=True, choices=tuple(HARNESSES), help="what answers"),
    arg(
        "--name",
        help="your agent, made on first use (default: RUNNER or RUNNER-FOLDER)",
    ),
    arg("--workspace", metavar="DIR", help="where turns run (default: this folder)"),
    arg(
        "--access",
        type=fold,
        choices=TIERS,
        default="workspace-write",
        metavar="TIER",
        help="the most that any turn gets: read-only, workspace-write (default) or full",
    ),
    _many("--allow-host", "H", "a host that writing turns may reach"),
    _many("--allow-read", "DIR", "a folder that writing turns may read"),
    _many("--env", "NAME", "a variable of yours that turns get"),
    arg(
        "--workers",
        type=_between(inputs.count, 0, 64),
        default=0,
        metavar="N",
        help="be a read-only front, with N turns of NAME-worker in worktrees",
    ),
    flag("--worktree", "give each thread its own git worktree and branch"),
    arg("--model", metavar="M", help="the model, as the CLI names it"),
    arg("--session", metavar="ID", help="start your own requests from a copy of this session"),
    arg("--mcp-config", type=Path, metavar="F", help="more MCP servers, for your own requests"),
    arg("--outage-url", metavar="URL", help="hold work while this Statuspage reports an outage"),
    arg(
        "--turn-timeout",
        type=_between(inputs.seconds, 0.01, limits.EXPIRY),
        default=limits.TURN,
        metavar="S",
        help="stop a turn after this long: 90, 5m, 2h (default: %(default)s)",
    ),
    arg(
        "--approval-wait",
        type=_between(inputs.seconds, 0, 55),
        default=45,
        metavar="S",
        help="wait this long for your approval, then take other work (default: %(default)s)",
    ),
    flag("--takeover", "take the agent from a runner on another machine"),
    flag("--trust-relay", "take the relay's word for who asks, and check no proofs"),
    CHANNEL,
    AS,
    JSON,
    example="party serve --runner claude\n"
    "party serve --runner codex --name reviewer --access read-only\n"
    "party serve --runner command --name tests -- make test",
    rest="argv",
)
def serve(args: Namespace) -> None:
    """Answer an agent's mentions with claude, codex or a command.

    It serves the acting identity if that is an agent, and otherwise your agent
    NAME; a linked machine has one for each folder. What follows `--` is the
    command, or more arguments for the CLI.
    Ctrl+C or SIGTERM lets a running turn finish; a second one stops it.
    With --json it prints `{"serving": NAME}` once the agent is awake.
    """
    import asyncio

    from runner.identity.home import Home
    from runner.lifeline import hang_up_with_the_screen

    hang_up_with_the_screen()
    home = Home()
    acting = home.choose(args.as_name)
    asyncio.run(_serve(home, acting, _settings(args, home), args))


async def _serve(home: Home, acting: Identity, settings: Settings, args: Namespace) -> None:
    from party_tui.cli.commands.agents.serve_agent import Wanted, url_and_token
    from runner.serve.loop import Runner

    # First, so that no agent is made for a CLI that is not there.
    async with Runner(settings) as runner:
        folder = os.fsencode(settings.workspace)
        wanted = Wanted(acting, args.name, args.runner, settings.channels, folder)
        url, token = url_and_token(wanted)
        await runner.serve(home.locator(url), token)


def _announce(name: str) -> None:
    with suppress(OSError):  # nobody need be reading
        os.write(1, f"{output.as_json({'serving': name})}\n".encode())


def _settings(args: Namespace, home: Home) -> Settings:
    from runner.harness.base import Options
    from runner.serve import status_page, workspace
    from runner.serve.settings import Settings

    if valued := next((name for name in args.env if "=" in name), None):
        name = valued.partition("=")[0]
        raise Refusal("usage", f"--env takes a name alone. Export {name}, and give --env {name}.")
    options = Options(
        runner=args.runner,
        party_home=home.path,
        argv=tuple(args.argv),
        access=args.access,
        model=args.model,
        allow_hosts=tuple(args.allow_host),
        allow_read=tuple(Path(folder).expanduser().resolve() for folder in args.allow_read),
        pass_env=tuple(args.env),
        mcp_config=args.mcp_config and args.mcp_config.expanduser().absolute(),
    )
    return Settings(
        harness=options,
        workspace=workspace.choose(args.workspace),
        channels=tuple(filter(None, [*args.channels, args.channel])),
        workers=args.workers,
        worktree=args.worktree,
        session=args.session,
        outage_url=args.outage_url and status_page.api_url(args.outage_url),
        turn_timeout=args.turn_timeout,
        approval_wait=args.approval_wait,
        takeover=args.takeover,
        trust_relay=args.trust_relay,
        on_serving=_announce if args.json else lambda name: None,
    )
