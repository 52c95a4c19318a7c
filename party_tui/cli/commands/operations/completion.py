"""Shell completion, made from the whole table of commands."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from party_tui.cli.framework import table
from party_tui.cli.framework.help import summary
from party_tui.cli.framework.table import arg, command
from relay.errors import Refusal


@command(
    "completion",
    arg("shell", metavar="SHELL", help="bash, zsh, fish or tcsh"),
    example="party completion bash > ~/.local/share/bash-completion/completions/party",
)
def completion(args: Namespace) -> None:
    """Print a script that completes party's commands and options."""
    import shtab

    if args.shell not in shtab.SUPPORTED_SHELLS:
        shells = ", ".join(shtab.SUPPORTED_SHELLS)
        raise Refusal("usage", f"There is no completion for that shell. Choose one of: {shells}.")
    print(shtab.complete(_whole_parser({"FILE": shtab.FILE, "DIR": shtab.DIRECTORY}), args.shell))


def _whole_parser(completers: dict[str, object]) -> ArgumentParser:
    root = ArgumentParser("party")
    root.add_argument("--version", action="store_true", help="show the version")
    first_words = root.add_subparsers()
    for word in table.first_words():
        family = table.family(word)
        parsers = {word: first_words.add_parser(word, help=summary(word))}
        if verbs := [name for name in family if name != word]:
            second_words = parsers[word].add_subparsers()
            for name in verbs:
                parsers[name] = second_words.add_parser(name.split()[1], help=family[name].summary)
        for name, one in family.items():
            for add in one.arguments:
                add(parsers[name])
            for action in parsers[name]._actions:
                if completer := completers.get(str(action.metavar)):
                    action.complete = completer  # type: ignore[attr-defined]
    return root
