"""Advice is data, and each face words it."""

import ast
import re
import shlex
from pathlib import Path

import pytest

from party_tui.cli.framework import parsing
from party_tui.screen import commands, table  # noqa: F401 (fills the table)
from party_tui.state.advice import SCREEN
from party_tui.web.advice import WEB
from relay.advice import PURPOSES, TERMINAL_ONLY
from relay.advice.python import PYTHON
from relay.advice.shell import SHELL
from relay.errors import Refusal, next_step
from runner.mcp import tools
from runner.mcp.advice import LIVE_TOOLS, TURN_TOOLS

ROOT = Path(__file__).parents[2]
FACES = {
    "shell": SHELL,
    "python": PYTHON,
    "screen": SCREEN,
    "live": LIVE_TOOLS,
    "turn": TURN_TOOLS,
    "web": WEB,
}
KINDS = [*PURPOSES, *TERMINAL_ONLY]
ARGUMENTS = {
    "channel": "ops",
    "seq": 7,
    "reply_to": 7,
    "version": 2,
    "verdict": "accepted",
    "level": "workspace-write",
    "runner": "codex",
    **dict.fromkeys(["as", "name", "agent", "to", "who"], "bob"),
}

# Whatever these say can reach more than one face.
SHARED = ("relay", "runner", "party_tui/state")
# Except here, where the subject is a command's own options, or the words are a face's.
ONE_FACE = (
    "relay/advice/",
    "relay/server/process/",
    "relay/__main__.py",
    "relay/folder.py",
    "relay/options.py",
    "runner/live/",
    "runner/harness/",
    "runner/serve/loop.py",
    "runner/serve/settings.py",
    "runner/serve/status_page.py",
    "runner/serve/workspace.py",
)
# And even there, what these are given becomes a delivery's detail.
DETAILS = {"Failed", "DidNothing", "Refused", "NoCredit", "UsageLimit", "SpoiledSession"}
COMMAND = re.compile(r"`party [a-z]")
FLAG_IN_A_SENTENCE = re.compile(r"(?:^|[ `(])(?:--[a-z]|-c\b).*[.;,](?: |$)", re.DOTALL)


def sources(*folders):
    for folder in folders:
        for path in sorted((ROOT / folder).rglob("*.py")):
            yield path.relative_to(ROOT).as_posix(), ast.parse(path.read_bytes())


def texts(node):
    """Each string but the docstrings, with an f-string's values left out."""
    if isinstance(node, ast.JoinedStr):
        parts = (part.value if type(part) is ast.Constant else "X" for part in node.values)
        yield node.lineno, "".join(parts)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.lineno, node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts(child)


def calls(tree, names):
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in names:
            yield node


def shell_advice(tree):
    return [
        (line, text)
        for line, text in texts(tree)
        if COMMAND.search(text) or FLAG_IN_A_SENTENCE.search(text)
    ]


def test_no_shared_message_names_a_command_or_a_flag():
    found = [
        f"{name}:{line}: {text}"
        for name, tree in sources(*SHARED)
        for part in (calls(tree, DETAILS) if name.startswith(ONE_FACE) else [tree])
        for line, text in shell_advice(part)
    ]
    assert not found, "Give the refusal a next_step instead:\n" + "\n".join(found)


@pytest.mark.parametrize(
    "source", ['f"See `party why {seq}`."', '"Leave out --org."', '"Name another with -c, or go."']
)
def test_the_scan_finds_such_advice(source):
    assert shell_advice(ast.parse(f"raise Refusal('usage', {source})"))


@pytest.mark.parametrize("name", FACES)
def test_every_face_words_every_kind(name):
    face = FACES[name]
    assert set(PURPOSES) <= set(face.templates) <= set(KINDS)
    for kind in KINDS:
        for step in next_step(kind), next_step(kind, **ARGUMENTS):
            assert re.fullmatch(r"[A-Z][^{}«»]+\.", face.sentence(step)), kind
            assert "None" not in face.sentence(step), kind


def test_every_step_that_is_made_is_of_a_known_kind():
    made = {
        constant.value
        for _, tree in sources("relay", "runner", "party_tui")
        for call in calls(tree, {"next_step"})
        for constant in ast.walk(call.args[0])
        if isinstance(constant, ast.Constant)
    }
    assert len(made) > 20 and made <= set(KINDS)


@pytest.mark.parametrize("kind", PURPOSES)
def test_the_shells_commands_parse_and_act_where_and_as_whom_the_typed_one_did(kind):
    for words in re.findall(r"`party ([^`]+)`", SHELL.how(next_step(kind, **ARGUMENTS))):
        command, args = parsing.parse(shlex.split(words))
        if command.name not in ("serve", "whoami", "use", "init", "join"):
            assert args.as_name == "bob"


@pytest.mark.parametrize("kind", TERMINAL_ONLY)
def test_a_terminals_command_is_whole_or_shows_where_its_usual_options_go(kind):
    command = SHELL.how(next_step(kind, **ARGUMENTS)).strip("`").partition(" | ")[0]
    usual = "--runner claude" if command.startswith("party serve") else ""
    values = {"N": "2", "X": "2", "S": "2", "MIB": "2", "RUNNER": "codex", "NETWORK": "10.0.0.0/8"}
    words = shlex.split(command.replace("…", usual))[1:]
    parsing.parse([values.get(word, word) for word in words])


def test_the_screens_commands_exist():
    for kind in PURPOSES:
        for name in re.findall(r"(?<!\w)/(\w+)", SCREEN.how(next_step(kind)) or ""):
            assert table.named(name), kind


@pytest.mark.parametrize("face, tier", [(LIVE_TOOLS, tools.LIVE), (TURN_TOOLS, "workspace-write")])
def test_a_model_is_told_only_of_tools_that_it_has(face, tier):
    offered = tools.offered(tier)
    for kind in KINDS:
        sentence = face.sentence(next_step(kind, **ARGUMENTS))
        assert "party " not in sentence and "--" not in sentence
        for name, arguments in re.findall(r"`(\w+) ([^`]+)`", sentence):
            given = dict(pair.split("=") for pair in arguments.split())
            tools.parse(offered[name], tier, given | ({"text": "hi"} if name == "send" else {}))


def test_quoted_text_is_never_reworded_and_a_relays_step_stays_text():
    quoted = "Nobody is called @x in '`party who` --attach'."
    for face in FACES.values():
        assert face.explain(Refusal("x", quoted, next_step("who"))).startswith(quoted)
        assert face.explain(Refusal("x", quoted, {"op": "from_a_newer_relay"})) == quoted

    hostile = next_step("why", channel="a; rm -rf ~\x1b[2J", seq=1)
    assert SHELL.how(hostile) == "`party why 1 -c 'a; rm -rf ~'`"
