import json
import tomllib

import pytest

from relay.errors import Refusal
from relay.protocol.channels import CreateChannel
from runner.live import setup, skill

LOCAL = ".claude/settings.local.json"
CODEX = ".codex/config.toml"
THEIRS = {
    ".mcp.json": {"mcpServers": {"db": {"command": "db", "env": {"KEY": "hunter2 界"}}}},
    LOCAL: {
        "permissions": {"allow": ["Bash(ls)"], "deny": []},
        "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]},
    },
}
THEIR_TOML = '# mine\nmodel = "x"  # why\n\n[mcp_servers.db]\ncommand = "db"\n'


def files_of(project):
    found = (path for path in project.rglob("*") if path.is_file())
    return {str(path.relative_to(project)): path.read_bytes() for path in found}


def write(project, name, text):
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    (project / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def wire(cli, project, key="relay:2"):
    for change in setup.plan(cli, project, key and setup.Pin(project.parent / "home", key)):
        change.apply()


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_one_command_wires_a_new_machine_and_remove_leaves_nothing(machine, cli):
    shown = machine.setup(cli, "--role", "owns the API")
    written = files_of(machine.project)

    assert all(name in shown for name in written) and f"is now project-{cli}@" in shown
    assert [one["name"] for one in machine.all("who", "api")] == [f"project-{cli}"]
    assert not any(b"pty_" in data for data in written.values())
    assert machine("skill") == skill() and skill().encode() in written.values()

    assert "already" in machine.setup(cli)
    assert files_of(machine.project) == written
    assert len(machine.all("token", "list")) == 2

    machine.setup(cli, "--remove")
    assert list(machine.project.iterdir()) == []
    assert "Nothing to remove" in machine.setup(cli, "--remove")


@pytest.mark.parametrize("cli", ["claude", "codex"])
async def test_a_second_run_keeps_the_agent_and_channel_even_after_a_rename(machine, team, cli):
    machine.keep(team.relay, team.ann)
    await team.ann.call(CreateChannel("ops"))
    machine.setup(cli, "--name", "backend", "-c", "ops")
    written = files_of(machine.project)
    machine("rename", "server", "--as", "backend")

    assert "already server@acme" in machine.setup(cli)
    assert files_of(machine.project) == written


async def test_an_invited_agent_is_wired_without_its_owner(machine, team):
    machine.keep(team.relay, team.bob)
    assert "is now bob@acme" in machine.setup("claude")


def test_a_file_that_cannot_be_edited_changes_nothing_and_makes_no_agent(machine):
    write(machine.project, LOCAL, '{\n  // mine\n  "model": "x"\n}')
    before = files_of(machine.project)

    result = machine.try_setup("claude")

    assert result.status == 1 and "line 2, column 3: a comment" in result.err
    assert files_of(machine.project) == before and not machine.home.exists()


def test_the_home_folder_is_not_a_project(machine):
    assert "not a project" in machine.run("setup", "claude").err


def test_what_it_shows_leaves_out_the_users_keys(machine):
    write(machine.project, ".mcp.json", json.dumps(THEIRS[".mcp.json"]))
    shown = machine.setup("claude")
    assert "+ mcpServers.party:" in shown and "hunter2" not in shown + machine.setup(
        "claude", "--remove"
    )


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("indent", [2, 4, "\t"])
def test_the_users_settings_come_back_byte_for_byte(tmp_path, start, line_end, indent):
    texts = {k: json.dumps(v, indent=indent, ensure_ascii=False) + "\n" for k, v in THEIRS.items()}
    for name, text in (texts | {CODEX: THEIR_TOML}).items():
        write(tmp_path, name, start + text.replace("\n", line_end))
    before = files_of(tmp_path)

    for cli in "claude", "codex":
        wire(cli, tmp_path, "relay:1")
        wire(cli, tmp_path)
    local = json.loads((tmp_path / LOCAL).read_text("utf-8-sig"))
    servers = tomllib.loads((tmp_path / CODEX).read_text("utf-8-sig"))["mcp_servers"]

    assert local["permissions"]["allow"] == ["Bash(ls)", "mcp__party"]
    theirs, ours = local["hooks"]["Stop"]
    assert theirs == THEIRS[LOCAL]["hooks"]["Stop"][0] and "relay:2" in str(ours)
    assert list(servers) == ["db", "party"] and "relay:2" in servers["party"]["args"]
    for cli in "claude", "codex":
        wire(cli, tmp_path, None)
    assert files_of(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (LOCAL, '{"a": 1,\n}', "a trailing comma"),
        (LOCAL, '{"a": 1, "a": 2}', '"a" twice'),
        (LOCAL, '{"hooks": []}', '"hooks" should be an object'),
        (LOCAL, '{"permissions": {"allow": "x"}}', '"allow" should be a list'),
        (LOCAL, "[]", "one JSON object"),
        (LOCAL, "[" * 100_000, "nested too deeply"),
        (LOCAL, "{}".encode("utf-16"), "not UTF-8"),
        (".mcp.json", '{"mcpServers": {"party": {"command": "mcp-balloons"}}}', "of its own"),
        (".claude/skills/party/SKILL.md", "# Planning a party", "another skill"),
        (CODEX, "model = ", "not valid TOML"),
        (CODEX, '[mcp_servers.party]\ncommand = "x"\n', "of its own"),
        (CODEX, "mcp_servers = {}", "inline"),
    ],
    ids=range(12),
)
def test_a_file_that_would_lose_something_is_refused_with_the_cause(tmp_path, name, text, cause):
    write(tmp_path, name, text)
    with pytest.raises(Refusal, match=cause):
        wire("codex" if name == CODEX else "claude", tmp_path)


@pytest.mark.parametrize("marked", [False, True], ids=["today", "0.1.0"])
def test_tables_and_comments_around_ours_are_kept(tmp_path, marked):
    wire("codex", tmp_path)
    ours, later = (tmp_path / CODEX).read_text(), "\n# about the screen\n[tui]\nx = 1\n"
    text = ours + later + '\n[mcp_servers.party.tools.who]\napproval_mode = "approve"\n'
    if marked:
        text = f"# party setup: begin\n{text}# party setup: end\n"
    write(tmp_path, CODEX, f"{THEIR_TOML}\n{text}")

    wire("codex", tmp_path, None)

    assert (tmp_path / CODEX).read_text() == THEIR_TOML + later


def test_a_linked_file_stays_linked_and_keeps_its_mode(tmp_path):
    write(tmp_path, "dotfiles/mcp.json", "{}")
    (tmp_path / "dotfiles/mcp.json").chmod(0o600)
    (tmp_path / ".mcp.json").symlink_to("dotfiles/mcp.json")

    wire("claude", tmp_path)

    assert (tmp_path / ".mcp.json").is_symlink()
    assert (tmp_path / ".mcp.json").stat().st_mode & 0o777 == 0o600
    assert "party" in (tmp_path / "dotfiles/mcp.json").read_text()


def test_an_agent_whose_token_was_revoked_gets_a_new_one(machine):
    machine.setup("claude", "--name", "backend")
    (token,) = (one for one in machine.all("token", "list") if "backend" in one["member"])
    machine("revoke", "token", token["id"])

    assert "is now backend@" in machine.setup("claude")

    assert machine.run("who", "--as", "backend").status == 0
    assert "already backend@" in machine.setup("claude")
