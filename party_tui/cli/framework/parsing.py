"""From the words typed to one command and its arguments."""

from __future__ import annotations

from argparse import ArgumentParser, HelpFormatter, Namespace, RawDescriptionHelpFormatter
from itertools import pairwise
from typing import NoReturn

from party_tui.cli.framework import inputs, table
from party_tui.cli.framework.table import AS, CHANNEL, Command, arg, flag
from relay import __version__
from relay.errors import Refusal

VERSION = f"party-tui {__version__}"


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments") and ": -" not in message:
            if self._get_positional_actions():
                message += ". Put quotes around a text with spaces"
            elif "-c" in self._option_string_actions:
                message += ". A channel is named with -c"
        raise Refusal("usage", f"{message[:1].upper()}{message[1:]}. See `{self.prog} --help`.")

    def format_help(self) -> str:
        self.formatter_class = lambda prog: _formatter(prog, width=None)
        return super().format_help()


def _formatter(prog: str, width: int | None = 80) -> HelpFormatter:
    """argparse makes one for each argument, and without a `width` imports shutil to find it."""
    return RawDescriptionHelpFormatter(prog, max_help_position=28, width=width)


def parse(argv: list[str]) -> tuple[Command, Namespace]:
    family = table.family(argv[0]) if argv else {}
    has_verb = len(family) > 1 and len(argv) > 1 and not argv[1].startswith("-")
    command = family.get(" ".join(argv[: 1 + has_verb]))
    if not command:
        from party_tui.cli.framework.help import no_command

        no_command(argv, family)
    words, rest = argv[len(command.name.split()) :], []
    if command.rest and "--" in words:
        words, rest = words[: words.index("--")], words[words.index("--") + 1 :]
    parser = parser_of(command)
    for at, (option, value) in enumerate(pairwise(words)):
        if option == "--diff" and (value == "-" or " " in value):
            words[at] = "--diff="  # what follows is the message, and no revision
        # An unset shell variable must not mean the default identity or channel.
        if option in ("--as", "-c", "--channel") and not value.strip():
            parser.error(f"{option} was given an empty name")
    args, extra = parser.parse_known_args(words)
    if extra:
        # Slower, and needed only when an option stands before an optional positional.
        args = parser.parse_intermixed_args(words)
    if command.rest:
        setattr(args, command.rest, rest)
    inputs.read_piped(args)
    return command, args


def parser_of(command: Command) -> Parser:
    below = [one for name, one in table.COMMANDS.items() if name.startswith(f"{command.name} ")]
    also = "".join(f"  party {one.name:<18} {one.summary}\n" for one in below)
    examples = "".join(f"\n  {line}" for line in command.example.splitlines())
    epilog = (f"commands:\n{also}\n" if also else "") + f"example:{examples}"
    return _parser(f"party {command.name}", command.about, epilog, command.arguments)


def screen_parser() -> Parser:
    return _parser(
        "party-tui",
        "Open the room on screen. With no identity yet, it sets up a local relay.",
        "example:\n  party-tui --demo",
        (
            flag("--demo", "show scripted agents on a temporary relay"),
            flag("--read-only", "watch only, as on a wall screen"),
            flag("--serve", "run `party serve` with the other arguments, and no screen"),
            CHANNEL,
            AS,
            arg("--version", action="version", version=VERSION),
        ),
    )


def _parser(prog: str, about: str, epilog: str, arguments: tuple[table.Argument, ...]) -> Parser:
    parser = Parser(
        prog, description=about, epilog=epilog, formatter_class=_formatter, allow_abbrev=False
    )
    for add in arguments:
        add(parser)
    return parser
