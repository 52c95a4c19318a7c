"""The real `claude`, on the mock, worked from a phone. Its runner checks the owner key."""

import json

import pytest
from playwright.sync_api import expect

from tests.agent_clis import cli_env, mock
from tests.product.terminals import Terminal
from tests.web.chromium import PHONE

__all__ = ["cli_env", "mock"]


@pytest.fixture
def ann(scene, cli_env, mock):
    with Terminal(scene.root / "laptop", mock) as terminal:
        terminal.env["PARTY_HOME"] = str(scene.party.home)
        terminal.serve("--runner", "claude")
        yield terminal


def send(page, text, button="Send"):
    page.locator("#text").fill(text)
    page.get_by_role("button", name=button, exact=True).tap()


def test_a_call_is_approved_a_turn_is_steered_and_a_session_is_left(ann, scene, visit, mock):
    page, outside = visit(PHONE, "/c/general"), scene.root / "outside"
    call = {"command": f"touch {outside}", "dangerouslyDisableSandbox": True}
    wait = "until test -e go; do sleep 0.05; done"
    send(page, f"@claude [[steps tool Bash {json.dumps(call)} ;; run {wait} ;; again]]")
    page.get_by_role("link", name="Steps").tap()
    expect(page.locator(".asking pre")).to_contain_text(call["command"])
    assert page.evaluate("facts.seen.items") == [["general", 2]], "so that it is not pushed"
    assert not outside.exists()
    page.locator(".choice", has_text="allow").first.tap()
    expect(page.locator(".call", has_text="until test")).to_be_visible()
    assert outside.exists()

    send(page, "turn left at @media [[say went left]]")
    expect(page.locator(".unsent")).to_have_count(0)
    (ann.root / "go").touch()
    expect(page.locator(".steer")).to_contain_text("turn left")
    expect(page.locator(".ending")).to_contain_text("answered")
    assert [each.body for each in scene.said() if each.from_agent][-1] == "went left"

    page.get_by_label("Back to").tap()
    expect(page.locator("#replying")).to_contain_text("went left")
    send(page, "[[say anew]]", "Send in a fresh session")
    expect(page.locator("#replying")).to_contain_text("claude: anew")
    asked = [each["body"] for each in mock.requests if each["body"]][-1]
    assert "assistant" not in [each["role"] for each in asked["messages"]]
