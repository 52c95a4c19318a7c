"""An installed ACP agent is offered, and wherever it shows it is called unsandboxed."""

import os

from tests import acp_agents
from tests.party import Party
from tests.tui.test_terminal import PARTY_TUI
from tests.tui.tmux import Tmux


def test_first_run_and_doctor_offer_what_is_installed(mock, tmp_path):
    env = acp_agents.clean_environment(mock, "copilot", tmp_path / "ann")
    (project := tmp_path / "project").mkdir()
    with Party(tmp_path / "ann", **env) as ann:
        ann.env["PATH"] += os.pathsep + os.path.dirname(PARTY_TUI)
        with Tmux([PARTY_TUI], ann.env, (100, 30), project) as screen:
            offer = screen.wait_for("Start gemini", "Start copilot", "An agent wakes", "whatever")
            rows = [line for line in offer.splitlines() if "Start " in line]
            assert all("unsandboxed" in row for row in rows) and "in a sandbox" not in offer
            screen.press(*["Down"] * (len(rows) - 1), "Enter")
            screen.wait_for("wakes copilot")
            screen.press("Enter")
            screen.wait_for("copilot ✓ answered in")
            assert "copilot, " in ann("who") and "unsandboxed" in ann("who")
            call = '{"id":1,"method":"tools/call","params":{"name":"who"}}'
            ann("agent", "add", "reader")
            assert "unsandboxed" in ann("mcp", "--as", "reader", stdin=call)
        found = {one["subject"]: one for one in ann.run("doctor", "--json").objects}
        assert "copilot (unsandboxed)" in found["runners"]["detail"]
        assert "qwen" not in found
