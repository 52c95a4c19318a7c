import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import party_tui.screen.commands
from party_tui.screen.table import TABLE

MANUAL = Path(__file__).parents[2] / "docs" / "reference" / "tui.md"
START, END = "<!-- keys:start -->\n", "<!-- keys:end -->"


def keys_in_markdown():
    lines, group = [], None
    for command in TABLE.values():
        if command.group != group:
            group = command.group
            lines += ["", f"### {group}", "", "| Keys | Command | Does |", "| --- | --- | --- |"]
        keys = " ".join(f"`{key}`" for key in command.key_names)
        where = f" in {', '.join(command.only)}".replace("compose", "the composer")
        usage = f"`{command.usage}`".replace("|", "\\|") if command.slash else ""
        lines.append(f"| {keys}{where if command.only else ''} | {usage} | {command.summary} |")
    return "\n".join(lines) + "\n\n"


def test_the_manual_lists_the_table():
    """`UPDATE_DOCS=1` rewrites it."""
    before, _, rest = MANUAL.read_text().partition(START)
    wanted = before + START + keys_in_markdown() + END + rest.partition(END)[2]
    if os.environ.get("UPDATE_DOCS"):
        MANUAL.write_text(wanted)
    assert MANUAL.read_text() == wanted


def test_every_command_has_a_summary_and_no_key_means_two_things():
    assert all(command.summary for command in TABLE.values())
    bindings = Counter(
        (key, pane) for each in TABLE.values() for key in each.keys for pane in each.only or [""]
    )
    assert [binding for binding, count in bindings.items() if count > 1] == []


def test_no_command_needs_a_function_key():
    keys = [key for command in TABLE.values() for key in command.keys]
    assert not [key for key in keys if key[0] == "f" and key[1:].isdigit()]


def loaded_by(module):
    code = f"import sys, {module}; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_the_state_knows_no_textual_and_the_screen_starts_without_lexers_or_patches():
    assert "textual" not in loaded_by("party_tui.state.store, party_tui.state.addressing")
    assert not {"runner.changes.patch", "pygments.lexers"} & set(loaded_by("party_tui.screen.app"))


def test_only_one_file_touches_textuals_private_names():
    from textual.app import App
    from textual.screen import Screen
    from textual.widgets import TextArea

    private = {name for kind in (App, Screen, TextArea) for name in dir(kind)}
    private |= {"_driver", "_bindings", "_compositor", "_exit_renderables"}
    users = {
        path.name
        for path in Path(party_tui.screen.__file__).parent.rglob("*.py")
        for text in [path.read_text()]
        if "textual._" in text or private & set(re.findall(r"(?:\.|def )(_[a-z]\w*)", text))
    }
    assert users == {"internals.py"}
