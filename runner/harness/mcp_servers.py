"""The MCP servers of a turn: ours, and for the owner's requests those in `--mcp-config`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from runner.harness.base import BadConfig, Tier
from runner.harness.sandbox.reach import Reach
from runner.programs import python_module

PARTY_SERVER = python_module("runner.mcp")
VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
SHAPE = '{"mcpServers": {"NAME": {"command": "PROGRAM", "args": []}}}'


class Server(msgspec.Struct, omit_defaults=True):
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    type: str = ""
    url: str = ""
    headers: dict[str, str] = {}


class Config(msgspec.Struct, rename="camel"):
    mcp_servers: dict[str, Server]


def party(job_file: str, tier: Tier, reach: Reach | None, home: Path) -> Server:
    program, *args = PARTY_SERVER
    # It runs outside the sandbox, so it has to be told what a turn may not attach.
    hidden = [str(path) for path in (home, *((*reach.hidden, *reach.protected) if reach else ()))]
    env = {"PARTY_JOB": job_file, "PARTY_ACCESS": tier}
    env["PARTY_HIDDEN"] = msgspec.json.encode(hidden).decode()
    env["PARTY_DENIED"] = msgspec.json.encode(reach.denied if reach else ()).decode()
    return Server(program, args, env)


def parse(definition: Any, environ: Mapping[str, str]) -> Server:
    """One server in the form of Claude Code's `.mcp.json`, with its `${VARIABLES}`."""
    try:
        return msgspec.convert(_expand(definition, environ, "A server"), Server)
    except msgspec.ValidationError as error:
        raise BadConfig(str(error)) from None


def _expand(item: Any, environ: Mapping[str, str], source: object) -> Any:
    def value_of(match: re.Match[str]) -> str:
        if (value := environ.get(match[1], match[2])) is None:
            raise BadConfig(f"{source} uses ${{{match[1]}}}. Set it before starting the runner.")
        return str(value)

    if isinstance(item, dict):
        return {key: _expand(value, environ, source) for key, value in item.items()}
    if isinstance(item, list):
        return [_expand(value, environ, source) for value in item]
    return VARIABLE.sub(value_of, item) if isinstance(item, str) else item


def owners(file: Path, environ: Mapping[str, str]) -> dict[str, Server]:
    """Read a whole file of that form."""
    try:
        content = msgspec.json.decode(file.read_text("utf-8-sig"))
        servers = msgspec.convert(_expand(content, environ, file), Config).mcp_servers
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise BadConfig(f"Cannot read {file}: {error}. It should be UTF-8: {SHAPE}") from None
    servers.pop("party", None)  # from `party setup`: it would act as a live session
    for name, server in servers.items():
        if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
            raise BadConfig(f"Rename {name!r} in {file}: use only A-Z, digits, - and _.")
        if not (server.command or server.url):
            raise BadConfig(f'Give {name!r} in {file} a "command" or a "url".')
    return servers
