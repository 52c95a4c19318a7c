"""The installed command, in tmux."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from tests.agent_clis import cli_env, mock  # noqa: F401
from tests.changes.repos import repository
from tests.party import Party
from tests.support import eventually
from tests.tui.tmux import PARTY_TUI, Tmux

if not (shutil.which("tmux") or os.environ.get("PARTY_TESTS_NO_SKIP")):
    pytest.skip("tmux is not installed", allow_module_level=True)


@pytest.fixture
def party(tmp_path):
    with Party(tmp_path / "ann") as user:
        user.env["PATH"] = f"{Path(PARTY_TUI).parent}:/usr/bin:/bin"
        yield user


def enter(screen, line):
    screen.type(line)
    screen.press("Enter")


@pytest.mark.parametrize("model", ["claude", "codex"])
def test_a_newcomer_gets_a_first_answer_with_enter_alone(party, cli_env, tmp_path, model):  # noqa: F811
    (project := tmp_path / "project").mkdir()
    with Tmux([PARTY_TUI], party.env | cli_env, (100, 30), project) as screen:
        screen.wait_for("Welcome to party-tui", "Start claude")
        screen.press(*["Down"] * (model == "codex"), "Enter")
        screen.wait_for(f"@{model} What is in this folder?", f"wakes {model}")
        screen.press("Enter")
        screen.wait_for(f"{model} ✓ answered in", f"◆ {model} agent")
        screen.press("C-q")
        screen.wait_for("ended 0")

    assert not any(member["wakeable"] for member in party.all("who"))


def test_no_agent_is_offered_in_the_home_directory(party, cli_env):  # noqa: F811
    with Tmux([PARTY_TUI], party.env | cli_env, (100, 30)) as screen:
        screen.wait_for("An agent can change every file", gone=["Start claude"])


def test_the_demo_plays_answers_and_leaves_nothing_behind(party, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    with Tmux([PARTY_TUI, "--demo"], party.env | {"TMPDIR": str(temporary)}) as screen:
        screen.wait_for("scripted agents", "✗ failed", "1 to decide", "qa ✓ answered")
        screen.press("C-g", "1")
        screen.wait_for("Fixed: yen amounts parse again")
        enter(screen, "@hare who are you?")
        screen.wait_for("I am a script")
        screen.press("C-q")
        screen.wait_for("ended 0")

    assert not party.home.exists()
    assert not [path for path in temporary.rglob("*") if path.is_file() or "demo" in path.name]


def test_a_cli_that_is_signed_out_is_reported_with_the_fix(party, cli_env, tmp_path):  # noqa: F811
    (project := tmp_path / "project").mkdir()
    with Tmux([PARTY_TUI], party.env | {"PATH": cli_env["PATH"]}, (160, 30), project) as screen:
        screen.wait_for("Start claude")
        screen.press("Enter")
        screen.wait_for("claude is not signed in")


def test_the_screen_goes_on_as_an_identity_on_another_relay(party, tmp_path):
    party("init")
    with Party(tmp_path / "sam", "sam") as sam, Tmux([PARTY_TUI], party.env, (100, 30)) as screen:
        sam("init")
        sam("send", "said on the other relay")
        screen.wait_for("Nothing has been said")
        enter(screen, f"/join {sam.one('invite')['invite']}")
        screen.wait_for("said on the other relay")
        assert "said on the other relay" in party("history")
        enter(screen, "/as on local")
        screen.wait_for("Act as")
        screen.press("Enter")
        screen.wait_for("Nothing has been said")


def test_no_color_means_no_colour_and_the_charter_opens_in_an_editor(party):
    party("init")
    party("send", "**bold** and `code`")
    env = party.env | {"NO_COLOR": "1", "EDITOR": "echo 'Be kind.' >"}
    with Tmux([PARTY_TUI], env, (40, 24)) as screen:
        screen.wait_for("bold and `code`")
        assert not re.search(
            r"\x1b\[(?:\d+;)*(?:[349][0-8]|10[0-7])[;m]", screen.text(colours=True)
        )
        enter(screen, "/editor")
        screen.wait_for("Charter", "Be kind.")

    assert party("charter").startswith("Be kind.")


def test_a_draft_survives_the_terminal_going_away(party):
    party("init")
    wrapper = ["sh", "-c", f'echo $$ > pid; exec "{PARTY_TUI}"']
    with Tmux(wrapper, party.env, (80, 24)) as screen:
        screen.wait_for("Nothing has been said")
        screen.type("half a 考え")
        screen.wait_for("half a 考え")
        os.kill(int((party.root / "pid").read_text()), signal.SIGHUP)
        screen.wait_for("ended 0")
    with Tmux([PARTY_TUI], party.env, (80, 24)) as screen:
        screen.wait_for("half a 考え")


def test_the_screen_takes_keys_and_quits_after_a_stop_from_outside(party):
    party("init")
    wrapper = ["sh", "-c", f'echo $$ > pid; exec "{PARTY_TUI}"']
    with Tmux(wrapper, party.env, (80, 24)) as screen:
        screen.wait_for("Nothing has been said")
        for word in "once", "twice", "thrice":
            for number in signal.SIGSTOP, signal.SIGCONT:
                os.kill(int((party.root / "pid").read_text()), number)
            screen.type(word)
            screen.wait_for(word)
        screen.press("C-q")
        screen.wait_for("ended 0")


def test_an_editor_that_leaves_an_empty_file_does_not_wipe_the_charter(party):
    party("init")
    party("charter", "set", "-", stdin="Be kind.")
    with Tmux([PARTY_TUI], party.env | {"EDITOR": ": >"}, (100, 24)) as screen:
        screen.wait_for("PEOPLE")
        enter(screen, "/editor")
        screen.wait_for("The editor left an empty file")

    assert party("charter").startswith("Be kind.")


def test_serving_a_cli_that_is_not_installed_gives_its_command_a_line_end(party, tmp_path):
    party("init")
    (project := tmp_path / "project").mkdir()
    wrapper = ["/usr/bin/env", f"PATH={project}", PARTY_TUI]
    with Tmux(wrapper, party.env, (129, 30), project) as screen:
        screen.wait_for("Nothing has been said")
        enter(screen, "/serve claude")
        assert re.search(r"/claude-code *\n", screen.wait_for("claude is not running"))


def test_lines_that_arrive_at_once_are_one_draft(party):
    party("init")
    with Tmux([PARTY_TUI], party.env, (80, 24)) as screen:
        screen.wait_for("Nothing has been said")
        screen.type("one\r\ttwo\rthree")
        screen.wait_for("three", "wakes nobody")
        screen.press("Enter")
        screen.wait_for("#1")

    assert [message["body"] for message in party.all("history")] == ["one\n\ttwo\nthree"]


def test_a_terminal_that_is_not_utf_8_is_refused_with_the_way_out(party):
    with Tmux([PARTY_TUI], party.env | {"PYTHONIOENCODING": "iso-8859-1"}) as screen:
        screen.wait_for("LC_ALL=C.UTF-8 party-tui", "ended 2")


def test_what_a_killed_screen_had_started_ends_too(party, cli_env, tmp_path):  # noqa: F811
    (project := tmp_path / "project").mkdir()
    party("init")
    wrapper = ["sh", "-c", f'echo $$ > pid; exec "{PARTY_TUI}"']
    with Tmux(wrapper, party.env | cli_env, (100, 40), project) as screen:
        screen.wait_for("Nothing has been said")
        enter(screen, "/serve claude")
        screen.wait_for("wakes claude")
        screen.press("C-u")
        enter(screen, "/web --listen 127.0.0.1:0")
        eventually(lambda: party.run("web", "pair").status == 0)

        os.kill(int((project / "pid").read_text()), signal.SIGKILL)

        eventually(lambda: not any(member["wakeable"] for member in party.all("who")))
        eventually(lambda: party.run("web", "pair").status)


def test_serve_takes_the_commands_flags(party, cli_env, tmp_path):  # noqa: F811
    (project := tmp_path / "project").mkdir()
    party("init")
    with Tmux([PARTY_TUI], party.env | cli_env, (100, 30), project) as screen:
        screen.wait_for("Nothing has been said")
        enter(screen, "/serve claude --access read-only")
        screen.wait_for("wakes claude")
        assert "up to read-only" in (party.home / "screen" / "serve-claude.log").read_text()
        screen.press("C-q")
        screen.wait_for("ended 0")


def until_codex_listens(screen):
    """It draws a question, and then throws away what is typed until its terminal is quiet."""

    def has_moved():
        if not (moved := "› 2." in screen.text()):
            screen.press("Down")
        return moved

    eventually(has_moved, screen.text)


def test_a_bakeoff_takes_no_agent_that_works_in_the_checkout(party, cli_env, tmp_path):  # noqa: F811
    project = repository(tmp_path / "project", {"a.txt": "a\n"})
    party("init")
    party("agent", "add", "codex-c")
    with Tmux([PARTY_TUI], party.env | cli_env, (120, 30), project) as screen:
        screen.wait_for("Nothing has been said", "codex-c")
        enter(screen, "/serve claude claude-a")
        screen.wait_for("wakes claude-a")
        screen.press("C-u")
        enter(screen, "/compare")
        screen.wait_for("@claude-b @codex-c", "wakes claude-b · wakes codex-c")
        screen.press("C-q")
        screen.wait_for("ended 0")


def test_a_bakeoff_is_set_up_and_a_session_taken_over(party, cli_env, tmp_path):  # noqa: F811
    project = repository(tmp_path / "project", {"a.txt": "a\n"})
    party("init")
    with Tmux([PARTY_TUI], party.env | cli_env, (120, 30), project) as screen:
        screen.wait_for("Nothing has been said")
        enter(screen, "/compare")
        screen.wait_for("@claude-a @codex-b", "wakes claude-a · wakes codex-b")
        enter(screen, "say hello")
        screen.wait_for("claude-a ✓ answered", "codex-b ✓ answered")
        assert len(party.all("worktree", "list")) == 2
        enter(screen, "/open 1")
        screen.wait_for("Whose turn?")
        screen.press("Down", "Enter")
        screen.wait_for("Trust this folder?", "worktrees")
        until_codex_listens(screen)
        screen.press("C-c")
        screen.wait_for("Presence", "say hello")
        screen.press("C-q")
        screen.wait_for("ended 0")
