"""The help pages that list commands, and the reply to words that name none."""

from __future__ import annotations

import sys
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
_CLOSING = """\
`party COMMAND --help` has each one's options. `party --version` has the version.

example:
  party init
  party agent add claude
  party serve --runner claude &
  party ask '@claude what does this project do?'"""


def no_command(argv: list[str], family: dict[str, Command]) -> NoReturn:
    """Words that name no command ask for help or the version, or are a mistake."""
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
    parts = [_ABOUT]
    for heading, words in table.sections().items():
        parts.append("\n".join([f"{heading}:", *(f"  {w:<11} {summary(w)}" for w in words)]))
    return "\n\n".join([*parts, _CLOSING])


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
