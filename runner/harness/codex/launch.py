"""Turns a tier into the arguments, environment and thread settings of `codex app-server`."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from runner.harness import mcp_servers
from runner.harness.base import BadConfig, Options, Tier, Turn
from runner.harness.codex import home, hooks, personal, profile, provider, settings
from runner.harness.codex.home import NOTES, Home
from runner.harness.codex.provider import Provider
from runner.harness.codex.settings import Settings
from runner.harness.hooks import Hook
from runner.harness.mcp_servers import Server
from runner.harness.process import environment
from runner.harness.process.cli import Json, Launch, Scratch
from runner.harness.sandbox.reach import Reach, about_hidden
from runner.harness.sandbox.toolchains import within

# These act outside the sandbox, run the user's shell profile, or never give up.
FEATURES_OFF = (
    *("apps", "plugins", "hooks", "memories", "browser_use", "computer_use", "goals"),
    *("image_generation", "shell_snapshot", "unbounded_connection_retries"),
    "skill_mcp_dependency_install",
)
# Its proxy tells of a host that it has refused in this log, and nowhere else.
LOGGING = {"RUST_LOG": "error,codex_otel.network_proxy=info", "LOG_FORMAT": "json"}
GUIDANCE = (
    "In a sandbox that can write the workspace, run installs and downloads as usual: a new host "
    "stops to ask your owner. The sandbox has no credentials, so for `git push`, `gh` and files "
    "outside the workspace use require_escalated at once, one plain command at a time."
)
# codex leaves /dev/shm read-only, so no semaphore can be made. To grant it would share the
# machine's; this gives each command its own.
BWRAP_WRAPPER = """#!/bin/sh
for word; do
    shift
    if [ "$word" = -- ] && [ -z "$added" ]; then added=1; set -- "$@" --tmpfs /dev/shm; fi
    set -- "$@" "$word"
done
exec {bwrap} "$@"
"""


class Installation(Struct, frozen=True):
    """What its sandbox was seen to need."""

    readable: tuple[Path, ...] = ()  # its own program, which it starts again inside
    trouble: str | None = None  # why the sandbox cannot start


class Setup(Struct, kw_only=True):
    """All that is fixed when a process starts. One with an equal setup can be used again.

    A loaded thread ignores new settings without a word, so a process never changes its tier.
    """

    workspace: tuple[Path, int]  # with its inode: a worktree can be removed and made again
    tier: Tier
    reach: Reach | None  # None at the full tier
    home: Home
    provider: Provider
    config: Json  # for its arguments, which are public
    private: Json  # for its thread
    users_variables: dict[str, str]  # for its shell
    projects_variables: dict[str, str]
    installation: Installation
    hooks: tuple[Hook, ...]
    notes: list[int]  # when each was written


class Started(Struct, frozen=True):
    launch: Launch
    thread: Json  # the parameters with which to start, resume or fork a thread
    hook_socket: Path | None


@contextmanager
def blaming_tables_of(user: Settings) -> Iterator[None]:
    """Around code that reads the user's settings, whose tables may have any form."""
    try:
        yield
    except (TypeError, AttributeError, KeyError) as error:
        files = " or ".join(str(f) for one in user.folders if (f := one / "config.toml").exists())
        cause = f"A table in {files} has the wrong form ({error})."
        raise BadConfig(f"{cause} Mend it, then try again.") from None


def setup(
    turn: Turn,
    reach: Reach | None,
    options: Options,
    user: Settings,
    installation: Installation,
    servers: Mapping[str, Server | Json],
) -> Setup:
    source, environ = provider.read(user, options), environment.of_runner(options)
    own = home.choose(user, from_owner=turn.from_owner)
    features = dict.fromkeys(FEATURES_OFF, False)
    config: Json = {
        **source.settings,
        **(personal.chosen(user) if turn.from_owner else {}),
        "allow_login_shell": False,  # /etc/profile would replace PATH
        "tools.experimental_request_user_input.enabled": False,  # nobody would answer it
        "features": features,
    }
    if model := turn.model or options.model:
        config["model"] = model
    if turn.effort:
        config["model_reasoning_effort"] = turn.effort
    if source.api_key:  # or it would replace the user's saved login
        config["cli_auth_credentials_store"] = "ephemeral"
    tables = {name: _server(one, asks=turn.mixed) for name, one in servers.items()}
    for table in tables.values():
        source.env |= environment.pick(environ, personal.variables_named(table))
    instructions = [config.pop("developer_instructions", ""), GUIDANCE if reach else ""]
    instructions += [about_hidden(turn.tier, turn.from_owner)] if reach else []
    private: Json = {"mcp_servers": tables, "developer_instructions": "\n\n".join(instructions)}
    skills = list(user.user.get("skills", {}).get("config", ())) if turn.from_owner else []
    notes = [own.path / name for name in own.links if name in NOTES]
    if reach:
        folders = [reach.workspace, *reach.workspace.parents]
        notes += (project := [f / n for f in folders if within(f, [reach.top]) for n in NOTES])
        if installation.trouble or not all(map(reach.shows, project)):  # read in the sandbox
            config["project_doc_max_bytes"] = 0
        if not turn.from_owner or turn.mixed:  # the provider searches, so nothing could ask
            config["web_search"] = "disabled"
        own_skills = personal.skill_folders(environ) if turn.from_owner else []
        if turn.from_owner and "skills" not in own.links:
            own_skills.append(own.path / "skills")  # those that come with codex
            own_skills[-1].mkdir(parents=True, exist_ok=True)
        skills += personal.skills_out_of_reach(reach, own_skills, environ)
        permissions = _permissions(reach, user, environ, [*installation.readable, *own_skills])
        permissions["network"]["enabled"] &= not installation.trouble
        features["shell_tool"] = not installation.trouble
        features["network_proxy"] = permissions["network"]["enabled"]
        private |= {"default_permissions": profile.NAME, "permissions": {profile.NAME: permissions}}
        config["project_root_markers"] = _root_markers(reach)
    private["skills"] = {"config": skills, "bundled": {"enabled": turn.from_owner or not reach}}
    return Setup(
        workspace=(turn.workspace, _stat(turn.workspace)[0]),
        tier=turn.tier,
        reach=reach,
        home=own,
        provider=source,
        config=config,
        private=private,
        users_variables=personal.variables([user.user] if turn.from_owner else []),
        projects_variables=personal.variables(user.approved if turn.from_owner else []),
        installation=installation,
        hooks=hooks.find(user, options.served or turn.workspace, environ),
        notes=[_stat(file)[1] for file in notes],
    )


def start(setup: Setup, options: Options, scratch: Scratch, shell_env: dict[str, str]) -> Started:
    reach, inherited = setup.reach, environment.inherited(options)
    env = environment_for(setup.home, setup.provider) | LOGGING
    party = mcp_servers.party(scratch.job_file, setup.tier, reach, options.party_home)
    # Without `omit_tools_from`, the model would have to search for `ask_owner`.
    ours = _server(party, asks=False) | {"required": True}
    ours["omit_tools_from"] = ["code_mode", "deferred"]
    added = {name: value for name, value in shell_env.items() if inherited.get(name) != value}
    added = setup.users_variables | setup.projects_variables | added
    private = setup.private | {"mcp_servers": setup.private["mcp_servers"] | {"party": ours}}
    thread: Json = {"approvalPolicy": "on-request", "approvalsReviewer": "user"}
    if reach:
        # codex runs node, git and bwrap unconfined: not from where a turn can write.
        env["PATH"] = reach.safe_path
        added |= {
            "PATH": _commands_path(setup, reach, shell_env, scratch),
            "TMPDIR": str(scratch.tmp),
        }
        permissions = private["permissions"][profile.NAME]
        filesystem = permissions["filesystem"] | {str(scratch.tmp): {".": "write"}}
        private["permissions"] = {profile.NAME: permissions | {"filesystem": filesystem}}
        thread["permissions"] = profile.NAME
    else:
        thread["sandbox"] = "danger-full-access"
    names = {*inherited, *added, "PARTY_JOB", *(() if reach else environment.NETWORK)}
    policy = {"include_only": sorted(names), "ignore_default_excludes": True, "set": added}
    private["shell_environment_policy"] = policy
    config, socket = dict(setup.config), None
    if setup.hooks:
        socket = scratch.private / "hooks"
        config["features"] = config["features"] | {"hooks": True}
        config["hooks.PreToolUse"] = hooks.stand_ins(setup.hooks, socket)
    words = [word for key, value in config.items() for word in ("-c", f"{key}={toml(value)}")]
    launch = Launch(["app-server", *words, *options.argv], env)
    return Started(launch, thread | {"config": private}, socket)


def environment_for(own: Home, source: Provider) -> dict[str, str]:
    own.prepare()
    return {"CODEX_SQLITE_HOME": str(own.path.parent), **source.env, "CODEX_HOME": str(own.path)}


def toml(value: object) -> str:
    """One line of TOML. Its strings, numbers and booleans are written as JSON's are."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{toml(key)}={toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


def _permissions(reach: Reach, user: Settings, env: Mapping[str, str], own: list[Path]) -> Json:
    by_hand = map(Path, settings.paths_with(user, ("read",), reach.workspace, env))
    read_only = (
        path
        for path in by_hand
        if reach.workspace in path.parents and os.path.exists(path) and reach.shows(path)
    )
    denied_hosts = (
        host
        for network in settings.profile_parts(user, "network")
        for host, mode in network.get("domains", {}).items()
        if mode == "deny"
    )
    return {
        "filesystem": profile.filesystem(reach, own, read_only),
        "network": profile.network(reach, denied_hosts),
    }


def _root_markers(reach: Reach) -> list[str]:
    """By these codex finds the top, from where it reads notes and skills downwards."""
    if reach.top == reach.workspace:
        return ["."]
    # A package that may be written has a stand-in for `.git`, which codex would take for the top.
    package = reach.workspace.relative_to(reach.top) if reach.writable else Path()
    return [str(package / ".git")]


def _server(server: Server | Json, *, asks: bool) -> Json:
    """A table is the owner's own, from codex's settings. The others were named to `party serve`."""
    table: Json = {"default_tools_approval_mode": "approve"}
    if isinstance(server, dict):
        table = dict(server)
    elif server.url:
        table |= {"url": server.url, "http_headers": server.headers}
    else:
        table |= {"command": server.command, "args": server.args, "env": server.env}
        table["env_vars"] = list(environment.NETWORK)
    if "command" in table:  # by which the reaper knows it
        table["env_vars"] = [*table.get("env_vars", ()), "PARTY_JOB"]
    if asks:
        table.pop("tools", None)
        table["default_tools_approval_mode"] = "prompt"
    return table


def _commands_path(setup: Setup, reach: Reach, env: dict[str, str], scratch: Scratch) -> str:
    """codex looks for bwrap on a command's own PATH. It passes over what this turn can write,
    but a read-only turn would run what an earlier one has planted."""
    safe = reach.safe_path
    for_reading = os.pathsep.join([*map(str, reach.wrappers), safe])
    whole = env.get("PATH", os.defpath) if reach.writable else for_reading
    bundled = (str(package / "codex-resources") for package in setup.installation.readable)
    bwrap = shutil.which("bwrap", path=os.pathsep.join([safe, *bundled]))
    if not (bwrap and sys.platform == "linux"):
        return whole
    wrapper = scratch.private / "bwrap"
    wrapper.write_text(BWRAP_WRAPPER.format(bwrap=shlex.quote(bwrap)))
    wrapper.chmod(0o700)
    return os.pathsep.join([str(scratch.private), whole])


def _stat(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_ino, status.st_mtime_ns
