"""Every command, and how a module declares one.

A command imports only its own module and builds only its own parser. `party --help` imports
them all, so a module leaves whatever is slow to import to the handler that needs it.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from importlib import import_module
from typing import Any

from msgspec import Struct

# Each heading of `party --help`: its modules in `commands`, and the first words they declare.
SECTIONS = {
    "Talk": {
        "talk.sending": "send ask",
        "talk.reading": "history search who",
        "talk.watch": "watch",
        "talk.mailbox": "inbox read reply ack unread redact",
    },
    "Agents": {
        "agents.serve": "serve",
        "agents.agents": "agent allow block grants budget pause resume",
        "agents.worktrees": "worktree",
        "agents.webhooks": "webhook",
        "agents.live": "setup mcp skill hook",
    },
    "Work": {
        "work.work": "work why cancel retry accept close usage",
        "work.turns": "log steer open",
        "work.digest": "digest",
        "work.changes": "diff apply share",
        "work.wrapup": "wrapup",
        "work.decisions": "decision",
    },
    "Channels": {"channels.channels": "channel", "channels.charter": "charter role"},
    "Identities": {
        "identities.identities": "init join whoami use rename move forget",
        "identities.invites": "invite token revoke",
        "identities.machines": "machines",
        "identities.key": "key",
    },
    "Operations": {
        "operations.relays": "relay",
        "operations.web": "web",
        "operations.service": "service",
        "operations.doctor": "doctor",
        "operations.completion": "completion",
    },
}

Handler = Callable[[Namespace], int | None]  # returns the exit status; None is 0
Argument = Callable[[ArgumentParser], object]


class Command(Struct):
    name: str
    about: str
    arguments: tuple[Argument, ...]
    example: str
    handler: Handler
    rest: str | None = None

    @property
    def summary(self) -> str:
        return self.about.partition("\n")[0]


COMMANDS: dict[str, Command] = {}


def command(
    name: str, *arguments: Argument, example: str, rest: str | None = None
) -> Callable[[Handler], Handler]:
    """Declare `party NAME`, of one word or two. The handler's docstring is its help.

    An argument is `arg(...)`, or any function that adds some to a parser. With `rest`, the
    words after `--` are kept apart, as a list under that name.
    """

    def declare(handler: Handler) -> Handler:
        about = "\n".join(line.strip() for line in (handler.__doc__ or "").splitlines())
        COMMANDS[name] = Command(name, about.strip(), arguments, example, handler, rest)
        return handler

    return declare


def arg(*flags: str, **options: Any) -> Argument:
    """Takes what `ArgumentParser.add_argument` takes."""
    return lambda parser: parser.add_argument(*flags, **options)


def flag(name: str, help: str) -> Argument:
    return arg(name, action="store_true", help=help)


AS = arg("--as", dest="as_name", metavar="NAME", help="act as this identity (or set PARTY_AS)")
CHANNEL = arg("-c", "--channel", metavar="CH", default="", help="default: the one joined first")
ANY_CHANNEL = arg("-c", "--channel", metavar="CH", default="", help="default: all of yours")
JSON = flag("--json", "print one JSON object a line")


def sections() -> dict[str, list[str]]:
    """The first words of the commands under each heading."""
    return {heading: " ".join(modules.values()).split() for heading, modules in SECTIONS.items()}


def first_words() -> list[str]:
    return [word for words in sections().values() for word in words]


def family(word: str) -> dict[str, Command]:
    """The commands that begin with `word`."""
    for modules in SECTIONS.values():
        for module, words in modules.items():
            if word in words.split():
                import_module(f"party_tui.cli.commands.{module}")
    return {name: one for name, one in COMMANDS.items() if name.partition(" ")[0] == word}
