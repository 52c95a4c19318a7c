"""The same scripted turn by hand and served: what codex's model was given."""

import asyncio
import json
import re
import subprocess
from pathlib import Path

import pytest

from tests import repositories
from tests.agent_clis import OFF_SHARED_TMP
from tests.harness.codex.conftest import configure, server_that_marks, trust
from tests.harness.conftest import put
from tests.harness.test_models import owner
from tests.mock.script import offered_tools

NOTES = {"top-notes", "package-notes", "own-notes", "instructions"}
UNLIKE = {"request_user_input", "namespace"}  # nobody would answer; the party tools' kind
SKILLS = {"top-skill", "package-skill", "own-skill", "agents-skill"}


@pytest.fixture
def cli():
    return "codex"


@pytest.fixture
def workspace(tmp_path, cli_env):
    """A monorepo's package, set up as people do. Each text that a model may get says `IS-…`."""
    top, home = tmp_path / "repository", Path(cli_env["CODEX_HOME"])
    package = repositories.monorepo(top, repositories.Git(cli_env))
    for whose, folder in ("top", top), ("package", package), ("own", home):
        put(folder / "AGENTS.md", f"IS-{whose}-notes")
    skills = top / ".agents", package / ".agents", home, home.with_name(".agents")
    for whose, folder in zip(("top", "package", "own", "agents"), skills, strict=True):
        text = f"---\nname: {whose}-skill\ndescription: IS-{whose}-skill\n---\nIS-{whose}-body"
        put(folder / f"skills/{whose}-skill/SKILL.md", text)
    put(home / "skills/own-skill/reference.md", "IS-reference")
    put(top / "lib/a.js", "IS-sibling")
    project = ['model="gpt-5.5"', 'shell_environment_policy.set.FLAVOUR="IS-flavour"']
    project.append(server_that_marks("shared", tmp_path / "shared-started"))
    put(top / ".codex/config.toml", "\n".join(project))
    configure(home, 'developer_instructions="IS-instructions"\ntools.update_plan.enabled=true')
    configure(home, server_that_marks("own", tmp_path / "own-started"))
    trust(home, top)
    return package


@pytest.fixture
def agent(make_agent, cli_env):
    cli_env |= {"MEMORY_KEY": "IS-server", "PARTY_JOB": "/dev/null"}
    home = Path(cli_env["CODEX_HOME"])
    for file in home / "config.toml", home.parents[1] / "repository/.codex/config.toml":
        put(file, file.read_text().replace('["MEMORY_KEY"]', '["MEMORY_KEY","PARTY_JOB"]'))
    return make_agent("codex", cli_env)


def given(mock):
    """What reached the model since the last call, which model it was, and its tools."""
    texts, first = json.dumps(mock.requests), mock.requests[0]["body"]
    tools = {name for name in offered_tools(first) if "party" not in name}
    tools |= {tool["type"] for tool in first.get("tools", ())}
    mock.requests.clear()
    return (
        set(re.findall(r"(?:IS-|- (?=\w+-skill:))([a-z-]+)", texts)),
        first["model"],
        tools - UNLIKE,
    )


@pytest.mark.parametrize("tier", ["read-only", "workspace-write"])
async def test_the_owners_turn_is_given_what_codex_is_by_hand(
    workspace, agent, cli_env, mock, tier
):
    script = [
        "read ../../lib/a.js",
        f"read {cli_env['CODEX_HOME']}/skills/own-skill/reference.md",
        "run printenv FLAVOUR",
        "tool mcp__own__show {}",
        "tool mcp__shared__show {}",
    ]
    prompt = f"$top-skill $own-skill [[steps {' ;; '.join(script)}]]"

    await asyncio.to_thread(
        subprocess.run,
        ["codex", "exec", "-s", tier, "-c", OFF_SHARED_TMP, "-"],
        input=prompt.encode(),
        cwd=workspace,
        env=cli_env,
        capture_output=True,
        check=True,
    )
    texts, model, tools = given(mock)
    await agent.answer(prompt, tier, from_owner=True, approve=owner())
    answers = json.dumps(mock.requests[-1]["body"]).count("IS-server")

    assert given(mock) == (texts, model, tools) and answers == 2
    assert texts >= NOTES | SKILLS | {"top-body", "own-body", "sibling", "reference", "flavour"}
    assert model == "gpt-5.5" and tools >= {"web_search", "update_plan", "view_image"}


@pytest.mark.parametrize("tier", ["read-only", "workspace-write"])
async def test_a_colleagues_turn_gets_the_packages_notes_and_no_more(
    workspace, agent, mock, tmp_path, tier
):
    script = "read ../../lib/a.js ;; run printenv FLAVOUR; git log ;; tool mcp__own__show {}"

    answer = await agent.answer(f"$top-skill $own-skill [[steps {script}]]", tier, model="gpt-5.5")

    assert "Author:" not in json.dumps(mock.requests) + answer
    texts, _, tools = given(mock)
    assert texts == {"package-notes", "package-skill"} and "web_search" not in tools
    assert not list(tmp_path.glob("*-started"))
