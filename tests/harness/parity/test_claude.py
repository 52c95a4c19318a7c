"""The same scripted turn by hand and served: what the model was given, and what happened."""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.harness.claude.conftest import Owner, put_json, tool
from tests.harness.conftest import STUB_SERVER, put

# A person who says yes to whatever claude asks, short of what a rule forbids.
BY_HAND = ("claude", "-p", "--allowed-tools=Bash,Edit,Write,Skill,WebSearch,mcp__shared,mcp__own")
OWNERS_ONLY = {"top-notes", "own-notes", "local-notes", "own-import"} | {
    f"{whose}-{what}"
    for whose in ("top", "package", "own")
    for what in ("skill", "agent", "command")
}


@pytest.fixture
def cli():
    return "claude"


@pytest.fixture
def workspace(tmp_path, cli_env):
    """A monorepo's package, set up as people do. Each text that a model may get says `IS-…`."""
    top, home = tmp_path / "repository", Path(cli_env["HOME"])
    package = top / "apps/web"
    put(top / "CLAUDE.md", "IS-top-notes")
    put(top / "packages/ui/button.js", "IS-sibling")
    put(package / "CLAUDE.md", "IS-package-notes")
    put(package / "CLAUDE.local.md", "IS-local-notes")
    put(package / ".claude/rules/style.md", "IS-rule")
    put(package / "api/CLAUDE.md", "IS-nested-notes")
    put(package / "api/routes.js", "IS-routes")
    put(package / "secrets/key.txt", "IS-denied")
    put(home / ".claude/CLAUDE.md", "IS-own-notes @~/style.md")
    put(home / "style.md", "IS-own-import")
    for whose, folder in ("top", top), ("package", package), ("own", home):
        for what, name in (
            ("skill", "skills/%s/SKILL.md"),
            ("agent", "agents/%s.md"),
            (
                "command",
                "commands/%s.md",
            ),
        ):
            label = f"{whose}-{what}"
            text = f"---\r\nname: {label}\r\ndescription: IS-{label}\r\n---\r\nIS-{label}-body"
            put(folder / ".claude" / (name % label), text)
    put(home / ".claude/skills/own-skill/reference.md", "IS-reference")
    put_json(
        package / ".claude/settings.json",
        env={"FLAVOUR": "IS-flavour"},
        model="claude-opus-5",
        permissions={"deny": ["Read(./secrets/**)"]},
    )

    def server(name):
        env = {"PARTY_JOB": os.devnull, "MEMORY_KEY": f"IS-{name}-server"}
        return {"command": STUB_SERVER[0], "args": STUB_SERVER[1:], "env": env}

    put_json(package / ".mcp.json", mcpServers={name: server(name) for name in ("shared", "no")})
    choices = {"enabledMcpjsonServers": ["shared"], "disabledMcpjsonServers": ["no"]}
    put_json(package / ".claude/settings.local.json", **choices)
    trust = {str(top): {"hasTrustDialogAccepted": True}}
    put_json(home / ".claude.json", mcpServers={"own": server("own")}, projects=trust)
    subprocess.run(["git", "init", "-q", top], env=cli_env, check=True)
    return package


def given(mock):
    """What reached the model since the last call, and which model it was."""
    texts, model = json.dumps(mock.requests), mock.requests[0]["body"]["model"]
    mock.requests.clear()
    return set(re.findall(r"IS-([a-z-]+)", texts)), model


async def by_hand(prompt, workspace, env, *flags):
    done = await asyncio.to_thread(
        subprocess.run,
        [*BY_HAND, *flags],
        input=prompt,
        cwd=workspace,
        env=env,
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stdout.strip()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (
            "read {work}/api/routes.js ;; read {work}/secrets/key.txt ;; "
            "read {top}/packages/ui/button.js ;; run printenv FLAVOUR ;; "
            f"{tool('mcp__shared__show')} ;; {tool('mcp__own__show')} ;; {tool('mcp__no__show')}",
            {"nested-notes", "sibling", "flavour", "shared-server", "own-server"},
        ),
        (tool("Skill", skill="top-skill"), {"top-skill-body"}),
        (tool("Skill", skill="package-command"), {"package-command-body"}),
        ("read {home}/.claude/skills/own-skill/reference.md", {"reference"}),
        (
            tool("Agent", subagent_type="package-agent", description="d", prompt="hello"),
            {"package-agent-body"},
        ),
    ],
    ids=["files, settings and servers", "skill", "command", "a skill's file", "sub-agent"],
)
async def test_the_owners_turn_is_given_what_claude_is_by_hand(
    agent, workspace, cli_env, mock, script, expected
):
    top, home = workspace.parents[1], cli_env["HOME"]
    for name, path in ("work", workspace), ("top", top), ("home", home):
        script = script.replace(f"{{{name}}}", str(path))
    prompt, owner = f"[[steps {script}]]", Owner("deny")
    env = cli_env | {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}

    await by_hand(prompt, workspace, env, "--allowed-tools=Read")
    texts, model = given(mock)
    await agent.answer(prompt, from_owner=True, approve=owner)

    assert given(mock) == (texts, model) and not owner.asked
    assert texts >= OWNERS_ONLY | expected and not texts & {"denied", "no-server"}


async def test_the_owners_turn_can_search_the_web(agent, workspace, cli_env):
    search = f"[[{tool('WebSearch', query='quince')}]]"
    served = await agent.answer(search, from_owner=True)
    assert served == await by_hand(search, workspace, cli_env) and "results for" in served


async def test_a_colleagues_turn_gets_the_packages_notes_and_no_more(agent, workspace, mock):
    sibling = workspace.parents[1] / "packages/ui/button.js"
    await agent.answer(f"[[steps read {sibling} ;; run printenv FLAVOUR]]", "read-only")

    tools = {one["name"] for one in mock.requests[0]["body"]["tools"]}
    assert given(mock)[0] == {"package-notes", "rule"}
    assert not tools & {"Skill", "Agent", "WebSearch", "WebFetch", "mcp__own__show"}
