"""Turns a tier into claude's arguments, settings and environment."""

import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from runner.harness import mcp_servers
from runner.harness.base import BadConfig, Options, Tier, Turn
from runner.harness.mcp_servers import Server
from runner.harness.process import environment
from runner.harness.process.cli import Json, Launch, Scratch
from runner.harness.sandbox import toolchains
from runner.harness.sandbox.reach import Reach, home_of, in_any_case

PROVIDER_ENV = (
    *("ANTHROPIC_*", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_*"),
    *("CLAUDE_CODE_SKIP_*_AUTH", "CLAUDE_CODE_CLIENT_*", "CLAUDE_CODE_MAX_*", "API_TIMEOUT_MS"),
    *("CLAUDE_CODE_DISABLE_*", "DISABLE_*", "MAX_THINKING_TOKENS", "BASH_*_TIMEOUT_MS"),
    *("AWS_*", "CLOUD_ML_REGION", "VERTEX_REGION_*", "GOOGLE_APPLICATION_CREDENTIALS"),
    *("GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"),
)
# What a confined turn keeps of the user's settings: who serves the model, and which.
PROVIDER_SETTINGS = (
    *("apiKeyHelper", "env", "model", "modelOverrides", "effortLevel", "alwaysThinkingEnabled"),
    *("awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"),
    *("forceLoginMethod", "forceLoginOrgUUID"),
)
ALWAYS = (
    *("-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose"),
    *("--strict-mcp-config", "--disable-slash-commands", "--disallowed-tools=AskUserQuestion"),
    *("--permission-prompt-tool=stdio", "--system-prompt-snapshot=off"),
)
GUIDANCE = {
    "read-only": "This turn is read-only: use Read, Grep and Glob. Every other built-in tool "
    "stops to ask your owner, so call one only if the request cannot be met without it.",
    "workspace-write": "You may change the workspace. To reach anything outside it, or the "
    "network, call Bash with dangerouslyDisableSandbox, which stops to ask your owner.",
}


class Setup(msgspec.Struct):
    """All that is fixed when a process starts. One with an equal setup can be used again."""

    workspace: tuple[Path, int]  # with its inode: a worktree can be removed and made again
    tier: Tier
    servers: dict[str, Server]
    reach: Reach | None = None  # None at the full tier, where claude loads its own settings
    shell: bool = True
    user_settings: Json = {}
    instructions: str = ""


class _Permissions(msgspec.Struct):
    deny: list[str] = []


class _UserSettings(msgspec.Struct):
    env: Json = {}
    permissions: _Permissions | None = None


def cli_environment(options: Options) -> dict[str, str]:
    return environment.inherited(options, *environment.NETWORK, *PROVIDER_ENV)


def user_settings(env: Mapping[str, str]) -> Json:
    file = Path(env.get("CLAUDE_CONFIG_DIR") or home_of(env) / ".claude") / "settings.json"
    try:
        settings = msgspec.json.decode(file.read_text("utf-8-sig").strip() or "{}", type=Json)
        permissions = msgspec.convert(settings, _UserSettings).permissions or _Permissions()
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise BadConfig(f"Cannot read {file}: {error}. `claude doctor` helps to mend it.") from None
    kept = {key: settings[key] for key in PROVIDER_SETTINGS if key in settings}
    return kept | {"permissions": {"deny": permissions.deny}}


def launch(
    setup: Setup, turn: Turn, options: Options, scratch: Scratch, shell_env: dict[str, str]
) -> Launch:
    def as_file(name: str, content: bytes) -> Path:  # arguments are public; these hold keys
        (scratch.private / name).write_bytes(content)
        return scratch.private / name

    party = mcp_servers.party(scratch.job_file, setup.tier, setup.reach, options.party_home)
    servers = {**setup.servers, "party": party}
    env = cli_environment(options) | shell_env | {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}
    args = [
        *ALWAYS,
        f"--mcp-config={as_file('mcp.json', msgspec.json.encode({'mcpServers': servers}))}",
        f"--allowed-tools={','.join(f'mcp__{name}' for name in servers)}",
        f"--permission-mode={'manual' if setup.tier == 'read-only' else 'acceptEdits'}",
    ]
    if reach := setup.reach:
        # Its memory and its shared temporary folder hold the owner's other work.
        env |= {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1", "CLAUDE_CODE_TMPDIR": str(scratch.tmp)}
        if setup.tier == "read-only":  # or it is told the commits of any repository above it
            env["CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS"] = "1"
        # The shell reaches allowed hosts through a socket in TMPDIR, so it has to see it.
        shell_env = shell_env | {"TMPDIR": str(scratch.tmp)}
        env |= shell_env
        settings = setup.user_settings | {"permissions": _permissions(setup, reach)}
        if setup.shell:
            private = {*env, *settings.get("env", ())} - {*shell_env, *environment.NETWORK}
            settings["sandbox"] = _sandbox(reach, scratch.tmp, private)
        else:
            # With no sandbox to insist on, claude skips a whole file for one bad setting.
            args += [f"--disallowed-tools={rule}" for rule in settings["permissions"]["deny"]]
        guidance = GUIDANCE[setup.tier] if setup.shell else ""
        prompt = f"{guidance}\n\n{setup.instructions}".encode()
        args += [
            "--restricted",
            f"--tools=Read,Grep,Glob,Edit,Write{',Bash' if setup.shell else ''}",
            f"--settings={as_file('settings.json', msgspec.json.encode(settings))}",
            f"--append-system-prompt-file={as_file('instructions.md', prompt)}",
            *(f"--add-dir={folder}" for folder in _added_folders(reach)),
        ]
    if options.model:
        args.append(f"--model={options.model}")
    if turn.session:
        args += [f"--resume={turn.session}", *(["--fork-session"] if turn.fork else [])]
    return Launch([*args, *options.argv], env)


def _added_folders(reach: Reach) -> list[Path]:
    """What the file tools may read beside the workspace.

    claude would let a turn write these, so each is also denied for writing. That would
    take in the workspace if it lay inside one, which is therefore left to the shell.
    """
    root = reach.workspace
    apart = (p for p in reach.shared if not (root.is_relative_to(p) or p.is_relative_to(root)))
    return [folder for folder in apart if folder.is_dir()]


def _permissions(setup: Setup, reach: Reach) -> Json:
    def rule(tool: str, path: Path) -> str:
        literal = re.sub(r"[\\*?\[\]()]", r"\\\g<0>", str(path))
        return f"{tool}(/{literal})"

    return {
        "ask": [
            *(["Bash"] if setup.tier == "read-only" else []),
            *(rule("Edit", path) for path in reach.protected),
        ],
        "deny": [
            *setup.user_settings.get("permissions", {}).get("deny", ()),
            *(f"Read(**/{in_any_case(name)})" for name in reach.secrets),
            *(rule(tool, path) for path in reach.hidden for tool in ("Read", "Edit")),
            *(rule("Edit", folder) for folder in _added_folders(reach)),
        ],
    }


def _sandbox(reach: Reach, tmp: Path, private_variables: set[str]) -> Json:
    system = [folder for folder in toolchains.SYSTEM if folder.exists()]
    readable = [reach.workspace, tmp, *system, *reach.shared, *reach.toolchains]
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": False,  # the harness answers for every command
        "allowUnsandboxedCommands": True,  # each one asks the owner
        "filesystem": {
            "denyRead": ["/", *map(str, reach.hidden)],
            "allowRead": list(map(str, readable)),
            "allowWrite": list(map(str, reach.writable)),
            "denyWrite": list(map(str, [*reach.protected, *_added_folders(reach)])),
        },
        "network": {"allowedDomains": reach.hosts},
        "credentials": {
            "envVars": [{"name": name, "mode": "deny"} for name in sorted(private_variables)]
        },
    }
