"""What codex has by hand, and a served one only for its owner: settings, servers and skills."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from runner.harness.codex.settings import Settings, codex_home
from runner.harness.mcp_servers import Server
from runner.harness.process import environment
from runner.harness.process.cli import Json
from runner.harness.sandbox.reach import Reach, home_of
from runner.harness.sandbox.toolchains import within
from runner.harness.server_pins import BYTECODE, Candidate

# None of these widens the sandbox, runs a program or chooses where a key is sent.
SETTINGS = (
    *("model", "model_reasoning_*", "model_verbosity", "personality", "web_search", "tools"),
    *("developer_instructions", "compact_prompt", "project_doc_*", "tool_output_token_limit"),
)
SKILL_DEPTH = 6


def chosen(settings: Settings) -> Json:
    layers = [settings.user, *settings.approved]
    return {key: value for one in layers for key, value in environment.pick(one, SETTINGS).items()}


def variables(layers: list[Json]) -> dict[str, str]:
    """What these settings add to a shell's environment."""
    return {
        name: str(value)
        for layer in layers
        for name, value in layer.get("shell_environment_policy", {}).get("set", {}).items()
    }


def servers(settings: Settings) -> dict[str, Json]:
    """As the owner wrote them. A project may change single keys of a server of the user's."""
    found: dict[str, Json] = {}
    for layer in settings.user, *settings.approved:
        for name, table in layer.get("mcp_servers", {}).items():
            found[name] = found.get(name, {}) | table
    found.pop("party", None)  # from `party setup`: it would act as a live session
    return {name: table for name, table in found.items() if table.get("enabled", True)}


def candidates(settings: Settings) -> dict[str, Candidate]:
    of_projects = {name for layer in settings.approved for name in layer.get("mcp_servers", {})}
    return {
        name: Candidate(_for_pinning(table), name in of_projects)
        for name, table in servers(settings).items()
    }


def with_bytecode_of(pinned: Server, table: Json) -> Json:
    if BYTECODE not in pinned.env:
        return table
    return table | {"env": {BYTECODE: pinned.env[BYTECODE], **table.get("env", {})}}


def variables_named(table: Json) -> Iterator[str]:
    """Those of the runner's that a server's definition asks for."""
    for entry in table.get("env_vars", ()):
        yield entry["name"] if isinstance(entry, dict) else entry
    yield from table.get("env_http_headers", {}).values()
    yield table.get("bearer_token_env_var", "")


def skill_folders(env: Mapping[str, str]) -> list[Path]:
    """The owner's own, and where the links in them lead."""
    roots = [codex_home(env) / "skills", home_of(env) / ".agents/skills"]
    linked = (entry for root in roots for entry in root.glob("*") if entry.is_symlink())
    return [path.resolve() for path in (*roots, *linked) if os.path.isdir(path)]


def skills_out_of_reach(reach: Reach, own: list[Path], env: Mapping[str, str]) -> list[Json]:
    """`$name` in a request would have codex read that skill's file, wherever it is."""
    project = [up for up in (reach.workspace, *reach.workspace.parents) if within(up, [reach.top])]
    bases = [home_of(env) / ".agents", *(up / n for up in project for n in (".agents", ".codex"))]
    patterns = [f"skills/{'*/' * depth}SKILL.md" for depth in range(SKILL_DEPTH + 1)]
    files = (f.resolve() for base in bases for pattern in patterns for f in base.glob(pattern))
    return [{"path": f, "enabled": False} for f in files if not (reach.shows(f) or within(f, own))]


def _for_pinning(table: Json) -> Server:
    """The files that it names count from its own folder, and the whole of it is compared."""
    folder, command = table.get("cwd", ""), table.get("command", "")
    words = [command, *table.get("args", ())]
    moved = [os.path.join(folder, word) for word in words] if folder else []
    whole = {"definition": repr(sorted(table.items()))}
    return Server(command, [*words[1:], *moved], whole, url=table.get("url", ""))
