"""The help pages that list commands, and the reply to words that name none."""

from __future__ import annotations

import sys
import textwrap
from typing import NoReturn

from party_tui.cli.framework import output, table
from party_tui.cli.framework.parsing import VERSION, parse
from party_tui.cli.framework.table import Command
from relay.errors import Refusal
from relay.names import suggestion
from relay.text import one_line

_ABOUT = """\
usage: party COMMAND [options]

A room where coding agents and their people @-mention each other.
`party-tui` shows it on screen."""
# The commands that a person needs, in the order that they do. The summaries are copies, since
# importing these commands would double the time of `party --help`. A test keeps them true.
FIRST_COMMANDS = {
    "init": "Set up a room on this machine, or sign in to another with a token.",
    "serve": "Answer an agent's mentions with claude, codex or a command.",
    "ask": "Post a request, wait, and print the answers.",
    "work": "List the requests that are still open, and where each one stands.",
    "log": "Show what an agent has said and run for a request, step by step.",
    "diff": "Print what an agent changed for a request, as a git patch.",
    "apply": "Put an agent's change into your checkout: all of it, or nothing.",
    "invite": "Print a one-time link that lets a colleague, a guest or a machine join.",
    "join": "Join a room from this machine, with an invite link.",
    "web": "Serve the room to browsers and phones.",
}
_CLOSING = """\
`party help --all` says what each command does, and `party COMMAND --help` has its
options. `party --version` has the version.

example:
  party init
  party agent add claude
  party serve --runner claude &
  party ask '@claude what does this project do?'"""


def no_command(argv: list[str], family: dict[str, Command]) -> NoReturn:
    """Words that name no command ask for help or the version, or are a mistake."""
    if argv == ["help", "--all"]:
        output.say(_all_commands())
        sys.exit(0)
    if argv[:1] == ["help"]:
        parse([*argv[1:], "--help"])
    word = argv[0] if family else ""
    typed = next(iter(argv[bool(family) :]), "")
    if typed == "--version":
        output.say(VERSION)
    elif typed in ("-h", "--help") or not argv:
        output.say(_family_help(word, family) if family else _help())
    elif family:
        verbs = [name.split()[1] for name in family if name != word]
        choices = "options, or one of" if word in family else "one of"
        raise Refusal(
            "usage",
            f"`party {word}` goes on with {choices}: {', '.join(verbs)}.{suggestion(typed, verbs)}",
        )
    elif typed.startswith("-"):
        raise Refusal("usage", "Options go after the command, as in `party who --json`.")
    else:
        near = suggestion(typed, table.first_words())
        raise Refusal(
            "usage", f"There is no command '{one_line(typed)}'.{near} See `party --help`."
        )
    sys.exit(0 if argv else 2)


def _help() -> str:
    others = ["More commands:"]
    for heading, words in table.sections().items():
        names = " ".join(word for word in words if word not in FIRST_COMMANDS)
        others += textwrap.wrap(
            names, 80, initial_indent=f"  {heading:<11} ", subsequent_indent=" " * 14
        )
    return "\n\n".join([_ABOUT, _listed("Start here", FIRST_COMMANDS), "\n".join(others), _CLOSING])


def _all_commands() -> str:
    return "\n\n".join(
        _listed(heading, {word: summary(word) for word in words})
        for heading, words in table.sections().items()
    )


def _listed(heading: str, summaries: dict[str, str]) -> str:
    return "\n".join([f"{heading}:", *(f"  {word:<11} {does}" for word, does in summaries.items())])


def summary(word: str) -> str:
    family = table.family(word)
    verbs = " | ".join(name.split()[1] for name in family if name != word)
    return family[word].summary if word in family else verbs


def _family_help(word: str, family: dict[str, Command]) -> str:
    listed = output.columns((f"party {one.name}", one.summary) for one in family.values())
    example = next(iter(family.values())).example
    commands, example = (text.replace("\n", "\n  ") for text in (listed, example))
    return (
        f"usage: party {word} COMMAND [options]\n\ncommands:\n  {commands}\n\nexample:\n  {example}"
    )
