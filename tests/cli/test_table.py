import shlex
import subprocess

import pytest

from party_tui.cli.framework import parsing, table
from party_tui.cli.framework.help import FIRST_COMMANDS, summary
from relay import __version__
from scripts import cli_reference

WORDS = table.first_words()


def commands_in(example):
    """The arguments of each `party` on a line of shell."""
    for line in example.replace("\\\n", "").splitlines():
        words = shlex.split(line, comments=True)
        words = words[words.index("party") + 1 :]
        yield words[
            : min((words.index(w) for w in (">>", *"<>|&") if w in words), default=len(words))
        ]


@pytest.mark.parametrize("word", WORDS)
def test_every_command_has_help_and_an_example_that_parses(word, monkeypatch):
    monkeypatch.setattr(parsing.inputs, "read_piped", lambda args: None)
    assert table.family(word)
    for command in table.family(word).values():
        assert command.summary.endswith(".")
        assert command.example.splitlines()[0] in parsing.parser_of(command).format_help()
        assert command in [parsing.parse(words)[0] for words in commands_in(command.example)]


def test_the_first_example_makes_its_agent_before_asking_it(machine):
    steps = machine("ann")("--help").partition("example:")[2]
    assert steps.index("agent add claude") < steps.index("serve") < steps.index("@claude")


def test_serve_reads_times_and_tiers_as_other_commands_do():
    _, args = parsing.parse(
        shlex.split("serve --runner codex --turn-timeout 2h --access Read-Only")
    )
    assert (args.turn_timeout, args.access) == (7200, "read-only")


def test_the_reference_page_is_current():
    assert cli_reference.PAGE.read_text("utf-8") == cli_reference.page(), (
        "run scripts/cli_reference.py"
    )


def test_help_leads_with_ten_commands_in_their_own_words():
    assert len(FIRST_COMMANDS) == 10
    assert {word: summary(word) for word in FIRST_COMMANDS} == FIRST_COMMANDS


def test_help_and_version_need_no_home(machine):
    party = machine("ann")
    assert party("--version") == f"party-tui {__version__}\n"
    assert set(table.first_words()) <= set(party("--help").split())
    described = party("help", "--all")
    assert all(f"\n  {word} " in described for word in table.first_words())
    assert "party channel create" in party("channel", "--help")
    assert party("help", "send") == party("send", "-h")
    assert not party.home.exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("sned hi", "Did you mean send"),
        ("channel crate x", "Did you mean create"),
        ("relay stpo", "Did you mean stop"),
        ("charter edti", "Did you mean edit"),
        ("send", "required: TEXT"),
        ("send hello there", "Put quotes"),
        ("read abc", "whole number"),
        ("read 99999999999999999999", "whole number"),
        ("history --limit 0", "at least 1"),
        ("ask hi --timeout nan", "length of time"),
        ("who --bogus", "--bogus"),
        ("watch --once --follow", "not allowed with"),
        ("send - --attach", "expected one argument"),
        ("join nonsense", "not an invite link"),
    ],
)
def test_wrong_usage_exits_2_with_the_cause(machine, words, cause):
    result = machine("ann").run(*words.split(), "--json")
    assert (result.status, result.error, result.out) == (2, "usage", "")
    assert cause in result.err


@pytest.mark.parametrize("option", ["--as", "-c"])
def test_an_unset_variable_does_not_mean_the_default(machine, option):
    assert machine("ann").run("channel", "archive", option, "").status == 2


def test_bash_completes_commands_and_options(machine):
    script = machine("ann")("completion", "bash")

    def complete(*words):
        ask = f"COMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}; _shtab_party"
        program = f'{script}\n{ask}; echo "${{COMPREPLY[@]}}"'
        return subprocess.run(
            ["bash"], input=program, capture_output=True, text=True
        ).stdout.split()

    assert complete("party", "hist") == ["history"]
    assert complete("party", "channel", "cr") == ["create"]
    assert complete("party", "send", "--att") == ["--attach"]
