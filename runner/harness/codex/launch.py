"""Turns a tier into codex's arguments and environment."""

import json
import os
import shlex
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from runner.harness import mcp_servers
from runner.harness.base import BadConfig, Options, Turn
from runner.harness.mcp_servers import Server
from runner.harness.process import environment
from runner.harness.process.cli import Json, Launch, Scratch
from runner.harness.sandbox.reach import Reach, home_of, safe_path
from runner.harness.sandbox.secrets import in_any_case

PROVIDER_ENV = (
    *("CODEX_HOME", "CODEX_API_KEY", "CODEX_CA_CERTIFICATE", "CODEX_SQLITE_HOME", "AWS_*"),
    *("OPENAI_BASE_URL", "OPENAI_ORGANIZATION", "OPENAI_PROJECT", "DBUS_SESSION_BUS_ADDRESS"),
    "CODEX_ACCESS_TOKEN",
)
# What a turn keeps of the user's config.toml: who serves the model, and which. The rest
# could widen the sandbox or add tools, so codex is told to ignore the file.
PROVIDER_SETTINGS = (
    *("model", "model_*", "service_tier", "oss_provider", "openai_base_url", "chatgpt_base_url"),
    *("cli_auth_credentials_store", "forced_login_method", "forced_chatgpt_workspace_id"),
    *("analytics", "feedback", "check_for_update_on_startup"),
)
# These act outside the sandbox, run the user's shell profile, or never give up.
FEATURES_OFF = (
    *("apps", "plugins", "hooks", "memories", "browser_use", "computer_use"),
    *("image_generation", "shell_snapshot", "unbounded_connection_retries"),
)
GUARDED = (".agents", ".aws")  # by codex, beside those that we name
SKILL_DEPTH = 6
NOTES = ("AGENTS.md", "AGENTS.override.md")
# The login, with the lock that keeps two processes from renewing it at once, and the sessions.
SHARED_FILES = ("auth.json", "auth.lock", "config.toml", ".env")
SHARED_FOLDERS = ("sessions", "thread-writer-locks")
ALWAYS = ("exec", "--json", "--skip-git-repo-check", "--ignore-user-config", "--ignore-rules")


class Provider(msgspec.Struct):
    """The user's choice of model, with every key moved out of the arguments."""

    settings: Json
    env: dict[str, str]

    @property
    def chosen(self) -> Json:
        """The table of the user's own provider; empty for one that codex has built in."""
        return dict(*self.settings.get("model_providers", {}).values())

    def pass_value(self, value: str) -> str:
        """Put a value in codex's environment, and return the variable's name."""
        name = f"PARTY_VALUE_{len(self.env)}"
        self.env[name] = value
        return name


def codex_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or home_of(env) / ".codex")


def home_for_others(env: Mapping[str, str]) -> Path | None:
    """Where to run others' requests: no setting stops codex sending its home's AGENTS.md."""
    home = codex_home(env)
    return home / "party-tui" if any(os.path.exists(home / name) for name in NOTES) else None


def _move_home(env: dict[str, str], other: Path) -> None:
    home = other.parent
    other.mkdir(0o700, exist_ok=True)
    for name in SHARED_FOLDERS:
        (home / name).mkdir(exist_ok=True)
    for name in *SHARED_FILES, *SHARED_FOLDERS:
        with suppress(FileExistsError):
            (other / name).symlink_to(Path(os.pardir, name))
    env.setdefault("CODEX_SQLITE_HOME", str(home))
    env["CODEX_HOME"] = str(other)


def provider(options: Options) -> Provider:
    env = environment.inherited(options, *environment.NETWORK, *PROVIDER_ENV)
    file = codex_home(env) / "config.toml"
    try:
        config = tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}
        return _provider(config, file.parent, env, environment.of_runner(options))
    except (OSError, ValueError, TypeError, AttributeError) as error:  # or a table is no table
        raise BadConfig(f"Cannot read {file}: {error}. Mend it, then try again.") from None


def _provider(config: Json, home: Path, env: dict[str, str], environ: dict[str, str]) -> Provider:
    found = Provider(environment.pick(config, PROVIDER_SETTINGS), env)
    for key, file in environment.pick(config, ["model_*_file", "model_*_json"]).items():
        found.settings[key] = home / Path(file).expanduser()  # never one in the workspace
    name = config.get("model_provider")
    if table := found.settings.pop("model_providers", {}).get(name):
        found.settings["model_providers"] = {name: table}
        headers = table.get("env_http_headers", {})
        env |= environment.pick(environ, [table.get("env_key", ""), *headers.values()])
        if token := table.pop("experimental_bearer_token", None):
            table.setdefault("env_key", found.pass_value(token))
        for header, value in table.pop("http_headers", {}).items():
            table.setdefault("env_http_headers", {}).setdefault(header, found.pass_value(value))
    return found


class Setup(msgspec.Struct):
    program: str
    provider: Provider
    servers: dict[str, Server]
    reach: Reach | None  # None at the full tier
    shell: bool


def launch(
    setup: Setup, turn: Turn, options: Options, scratch: Scratch, shell_env: dict[str, str]
) -> Launch:
    user, reach = setup.provider, setup.reach
    party = mcp_servers.party(scratch.job_file, turn.tier, reach, options.party_home)
    servers = {**setup.servers, "party": party}
    user.env |= shell_env
    if not turn.from_owner and (other := home_for_others(user.env)):
        _move_home(user.env, other)
    shell_names = sorted({*shell_env, "PARTY_JOB", *(() if reach else environment.NETWORK)})
    shell_policy: Json = {"include_only": shell_names, "ignore_default_excludes": True}
    features = dict.fromkeys(FEATURES_OFF, False)
    config: Json = {
        **user.settings,
        "approval_policy": "never",
        "allow_login_shell": False,  # /etc/profile would replace PATH
        "tools.experimental_request_user_input.enabled": False,  # nobody would answer it
        "shell_environment_policy": shell_policy,
        "features": features,
        "mcp_servers": {name: _server(name, server, user) for name, server in servers.items()},
    }
    if reach:
        # codex runs node, git and bwrap unconfined: not from where a turn can write.
        user.env["PATH"] = safe_path(shell_env, reach.workspace)
        shell_policy["set"] = {
            "PATH": shell_env.get("PATH", os.defpath),
            "TMPDIR": str(scratch.tmp),
        }
        shell_policy["include_only"] = [*shell_names, "PATH", "TMPDIR"]
        features |= {"shell_tool": setup.shell, "network_proxy": bool(reach.hosts)}
        config |= {
            "web_search": "disabled",
            "skills.config": _skills_out_of_reach(reach, user.env),
            "default_permissions": "party",
            "permissions": {"party": _permissions(reach, setup.program, scratch.tmp)},
        }
        notes = [reach.workspace / name for name in NOTES]
        if not (setup.shell and all(map(reach.shows, notes))):  # it reads them in the sandbox
            config["project_doc_max_bytes"] = 0
        if reach.writable:
            # Left to make these itself, codex's helpers race each other and the turn fails.
            scratch.make_stand_ins([*reach.protected, *(reach.workspace / n for n in GUARDED)])
    else:
        config["sandbox_mode"] = "danger-full-access"
    if options.model:
        config["model"] = options.model
    settings = [word for key, value in config.items() for word in ("-c", f"{key}={toml(value)}")]
    session = ["fork" if turn.fork else "resume", turn.session] if turn.session else []
    # Without --cd, a resumed session goes back to the folder where it began.
    args = [*ALWAYS, f"--cd={turn.workspace}", *settings, *options.argv, *session, "-"]
    return Launch(args, user.env)


def toml(value: object) -> str:
    """One line of TOML. Its strings, numbers and booleans are written as JSON's are."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{toml(key)}={toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


def _permissions(reach: Reach, program: str, tmp: Path) -> Json:
    # The sandbox starts codex's own binary, which npm keeps in a package next to this one.
    real = Path(program).resolve()
    own = next((up for up in real.parents if up.name == "@openai"), real)
    readable = [own, *reach.shared, *reach.toolchains, reach.workspace]
    access = {
        **dict.fromkeys(readable, "read"),
        **dict.fromkeys([*reach.writable, tmp], "write"),
        **dict.fromkeys(reach.protected, "read"),
        **dict.fromkeys(reach.hidden, "deny"),
    }
    # In this form a path is never taken for a pattern.
    filesystem: Json = {":minimal": "read", **{str(p): {".": mode} for p, mode in access.items()}}
    if reach.secrets:
        names = "{" + in_any_case(",".join(reach.secrets)) + "}"
        filesystem[str(reach.top)] = {".": "read", f"**/{names}": "deny", f"**/{names}/**": "deny"}
    network = {"enabled": bool(reach.hosts), "domains": dict.fromkeys(reach.hosts, "allow")}
    return {"filesystem": filesystem, "network": network}


def _skills_out_of_reach(reach: Reach, env: Mapping[str, str]) -> list[Json]:
    """`$name` in a request would have codex read that skill's file, wherever it is."""
    bases = (
        codex_home(env),
        home_of(env) / ".agents",
        reach.workspace / ".agents",
        reach.workspace / ".codex",
    )
    patterns = [f"skills/{'*/' * depth}SKILL.md" for depth in range(SKILL_DEPTH + 1)]
    files = (file for base in bases for pattern in patterns for file in base.glob(pattern))
    return [{"path": file.resolve(), "enabled": False} for file in files if not reach.shows(file)]


def _server(name: str, server: Server, user: Provider) -> Json:
    table: Json = {"default_tools_approval_mode": "approve", "required": name == "party"}
    if name == "party":  # or the model would have to search for `ask_owner`
        table["omit_tools_from"] = ["code_mode", "deferred"]
    if server.url:
        headers = {header: user.pass_value(value) for header, value in server.headers.items()}
        return table | {"url": server.url, "env_http_headers": headers}
    # Values may be keys, so they travel in the environment and a shell renames them.
    passed = {variable: user.pass_value(value) for variable, value in server.env.items()}
    exports = [f'export {shlex.quote(new)}="${old}";' for new, old in passed.items()]
    script = " ".join([*exports, 'exec "$@"'])
    return table | {
        "command": "/bin/sh",
        "args": ["-c", script, name, server.command, *server.args],
        "env_vars": [*passed.values(), "PARTY_JOB", *environment.NETWORK],
    }
