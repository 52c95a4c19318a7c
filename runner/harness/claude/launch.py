"""Turns a setup into claude's arguments, settings and environment."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

import msgspec

from runner.harness import mcp_servers
from runner.harness.base import Options, Turn
from runner.harness.claude import account, settings
from runner.harness.claude.rules import literal
from runner.harness.claude.setup import Setup, cli_environment
from runner.harness.mcp_servers import Server
from runner.harness.process import environment
from runner.harness.process.cli import Json, Launch, Scratch
from runner.harness.sandbox import toolchains
from runner.harness.sandbox.reach import Reach, about_hidden

ALWAYS = (
    *("-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose"),
    *("--include-partial-messages", "--strict-mcp-config", "--disallowed-tools=AskUserQuestion"),
    *("--permission-prompt-tool=stdio", "--system-prompt-snapshot=off"),
    "--allowed-tools=mcp__party",
)
ALWAYS_ENV = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_ENABLE_TASKS": "0",  # the to-do list comes whole, through TodoWrite
}
FILE_TOOLS = ("Read", "Grep", "Glob", "Edit", "Write")
OWNERS_TOOLS = ("NotebookEdit", "Agent", "Skill", "TodoWrite", "WebSearch", "WebFetch")
GUIDANCE = {
    "read-only": "This turn is read-only: Bash runs in a sandbox that can write only to $TMPDIR. "
    "An edit, or Bash with dangerouslyDisableSandbox, stops to ask your owner, so use one only "
    "if the request cannot be met without it.",
    "workspace-write": "You may change the workspace. Run installs and downloads in the sandbox "
    "as usual: a new host stops to ask your owner. The sandbox has no credentials, so for `git "
    "push`, `gh` and files outside the workspace call Bash with dangerouslyDisableSandbox at "
    "once, one plain command at a time. That asks too.",
}


def launch(
    setup: Setup, turn: Turn, options: Options, scratch: Scratch, shell_env: dict[str, str]
) -> Launch:
    party = mcp_servers.party(scratch.job_file, setup.tier, setup.reach, options.party_home)
    env = cli_environment(options) | ALWAYS_ENV
    owners = {name: _findable(server, setup.reach, env) for name, server in setup.servers.items()}
    servers = msgspec.json.encode({"mcpServers": {**owners, "party": party}})
    args = [
        *ALWAYS,
        f"--mcp-config={_private_file(scratch, 'mcp.json', servers)}",
        f"--permission-mode={'manual' if setup.tier == 'read-only' else 'acceptEdits'}",
    ]
    if not setup.from_owner:
        args.append("--disable-slash-commands")
    if setup.reach:
        confined = _confined(setup, setup.reach, scratch, env, shell_env, options)
        args, env = [*args, *confined.args], confined.env
    elif setup.rules.deny or setup.rules.ask:  # a worktree lacks the owner's local settings
        own = msgspec.json.encode(
            {"permissions": {"deny": setup.rules.deny, "ask": setup.rules.ask}}
        )
        args.append(f"--settings={_private_file(scratch, 'settings.json', own)}")
    if setup.model:
        args.append(f"--model={setup.model}")
    elif turn.session and not turn.fork:  # or it goes on with one that has been unset since
        args.append(f"--model={_usual_model(setup, env)}")
    if setup.effort:
        args.append(f"--effort={setup.effort}")
    if turn.session:
        args += [f"--resume={turn.session}", *(["--fork-session"] if turn.fork else [])]
    return Launch([*args, *options.argv], env)


def _findable(server: Server, reach: Reach | None, env: Mapping[str, str]) -> Server:
    """One that is installed in the workspace needs the whole PATH. Its code there is watched."""
    whole = env.get("PATH", os.defpath)
    program = shutil.which(server.command, path=whole) if server.command else None
    if reach and program and program != shutil.which(server.command, path=reach.safe_path):
        return msgspec.structs.replace(server, env={"PATH": whole} | server.env)
    return server


def _usual_model(setup: Setup, env: Mapping[str, str]) -> str:
    """The one that a new session would get."""
    if setup.reach:
        layers = [setup.provider, setup.personal.preferences if setup.personal else {}]
    else:
        found = settings.of_user(env), *settings.of_project(setup.workspace[0])
        layers = [file.content for file in found]
    chosen, forced = "default", env.get("ANTHROPIC_MODEL")
    for layer in layers:
        chosen = layer.get("model") or chosen
        match layer:
            case {"env": {"ANTHROPIC_MODEL": str(forced)}}:
                pass
    return str(forced or chosen)


def _confined(
    setup: Setup,
    reach: Reach,
    scratch: Scratch,
    env: dict[str, str],
    shell_env: dict[str, str],
    options: Options,
) -> Launch:
    inherited, personal = environment.inherited(options), setup.personal
    added = {name: value for name, value in shell_env.items() if inherited.get(name) != value}
    added |= personal.variables if personal else {}
    env = env | {
        # Its memory and its shared temporary folder hold the owner's other work.
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        "CLAUDE_CODE_TMPDIR": str(scratch.tmp),
        # The shell reaches allowed hosts through a socket in TMPDIR, so it has to see it.
        "TMPDIR": str(scratch.tmp),
        "CLAUDE_ENV_FILE": _before_commands(inherited.get("PATH", os.defpath), added, scratch),
        # claude runs git and more unconfined: not from where a turn can write.
        "PATH": reach.safe_path,
    }
    if setup.tier == "read-only" and not personal:  # or it is told of any repository above it
        env["CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS"] = "1"
    if setup.private_address:
        env |= account.without_address(env, scratch.private / "config")

    settings = setup.provider | (personal.preferences if personal else {})
    settings |= {"disableAllHooks": True, "permissions": _permissions(setup, reach)}
    tools = [*FILE_TOOLS, *(OWNERS_TOOLS if personal else ())]
    args = ["--restricted", *(f"--add-dir={folder}" for folder in added_folders(setup, reach))]
    if setup.shell:
        private = {*env, *settings.get("env", ())} - {*inherited, "TMPDIR", *environment.NETWORK}
        settings["sandbox"] = _sandbox(setup, reach, scratch.tmp, private)
        tools.append("Bash")
    else:
        # With no sandbox to insist on, claude skips a whole file for one bad setting.
        args += [f"--disallowed-tools={rule}" for rule in settings["permissions"]["deny"]]
    if personal and personal.extensions.files:
        personal.extensions.write(scratch.private / "plugin")
        args.append(f"--plugin-dir={scratch.private / 'plugin'}")
    guidance = GUIDANCE[setup.tier] if setup.shell else ""
    guidance = f"{guidance} {about_hidden(setup.tier, setup.from_owner)}".strip()
    prompt = f"{guidance}\n\n{setup.instructions}".encode(errors="replace")
    args += [
        f"--tools={','.join(tools)}",
        f"--settings={_private_file(scratch, 'settings.json', msgspec.json.encode(settings))}",
        f"--append-system-prompt-file={_private_file(scratch, 'instructions.md', prompt)}",
    ]
    return Launch(args, env)


def _private_file(scratch: Scratch, name: str, content: bytes) -> Path:
    """Arguments are public, and these hold keys."""
    (scratch.private / name).write_bytes(content)
    return scratch.private / name


def _before_commands(path: str, variables: dict[str, str], scratch: Scratch) -> str:
    """A script that claude runs before each command. It gives back the whole PATH.

    These variables come from files that a turn can write, or name such files. So they reach
    neither claude itself nor a command that the owner lets out of the sandbox.
    """
    names = filter(re.compile("[A-Za-z_][A-Za-z0-9_]*").fullmatch, variables)
    exports = "".join(f"export {name}={shlex.quote(variables[name])}\n" for name in names)
    (file := scratch.tmp / "environment.sh").write_bytes(os.fsencode(exports))
    script = f"export PATH={shlex.quote(path)}\n"
    script += f'if [ -n "${{SANDBOX_RUNTIME-}}" ]; then . {shlex.quote(str(file))}; fi\n'
    return str(_private_file(scratch, "environment.sh", os.fsencode(script)))


def _shared(setup: Setup, reach: Reach) -> list[Path]:
    skills = setup.personal.extensions.folders if setup.personal else ()
    return [*reach.shared, *(one for one in skills if not toolchains.within(one, reach.hidden))]


def added_folders(setup: Setup, reach: Reach) -> list[Path]:
    """What the file tools may read beside the workspace.

    claude would let a turn write these, so each is also denied for writing. That would take in
    the workspace if it lay inside one, so of such a folder they get the other folders in it.
    """
    root, folders = reach.workspace, []
    for shared in _shared(setup, reach):
        if shared in root.parents:
            above = (folder for folder in root.parents if folder.is_relative_to(shared))
            folders += [one for folder in above for one in sorted(folder.glob("[!.]*"))]
        else:
            folders.append(shared)
    apart = (p for p in folders if not (root.is_relative_to(p) or p.is_relative_to(root)))
    real = (folder for folder in apart if folder.is_dir() and not folder.is_symlink())
    return [folder for folder in real if not toolchains.within(folder, reach.hidden)]


def _permissions(setup: Setup, reach: Reach) -> Json:
    def rule(tool: str, path: Path) -> str:
        return f"{tool}(/{literal(path)})"

    rules = setup.rules
    # What claude's own rules ask about stays a question. The rest was denied to another CLI.
    denied = [glob for glob in reach.denied if glob not in rules.unreadable]
    return {
        "ask": [*rules.ask, *(rule("Edit", path) for path in reach.protected)],
        "deny": [
            *rules.deny,
            *(f"Read(/{glob})" for glob in reach.secret_globs),
            *(f"{tool}(/{g})" for g in denied for tool in ("Read", "Edit")),
            *(rule(tool, path) for path in reach.hidden for tool in ("Read", "Edit")),
            *(rule("Edit", folder) for folder in added_folders(setup, reach)),
        ],
    }


def _sandbox(setup: Setup, reach: Reach, tmp: Path, private_variables: set[str]) -> Json:
    system, rules = [folder for folder in toolchains.SYSTEM if folder.exists()], setup.rules
    readable = [reach.workspace, tmp, *system, *_shared(setup, reach), *reach.toolchains]
    unwritable = [*reach.protected, *added_folders(setup, reach), *rules.unwritable]
    if setup.tier == "read-only":
        unwritable = [*added_folders(setup, reach), reach.workspace]
    hidden = list(reach.hidden)
    # By itself claude opens all of a worktree's repository, whatever the tier.
    if repository := setup.repository:
        parts = sorted(repository.iterdir())
        if not toolchains.within(repository, readable):
            hidden += parts  # to deny the folder itself has no effect
        needed = {part for part in parts for path in reach.writable if path.is_relative_to(part)}
        unwritable += [part for part in parts if part not in needed] if needed else [repository]
    return {
        "enabled": True,
        "failIfUnavailable": True,
        # It would pass over a rule that asks about every command.
        "autoAllowBashIfSandboxed": not any(rule.startswith("Bash") for rule in rules.ask),
        "allowUnsandboxedCommands": True,  # each one asks the owner
        "filesystem": {
            "denyRead": ["/", *map(str, hidden), *reach.denied],
            "allowRead": list(map(str, readable)),
            "allowWrite": list(map(str, reach.writable)),
            "denyWrite": list(map(str, unwritable)),
        },
        "network": {
            "allowedDomains": reach.hosts,
            "deniedDomains": rules.denied_hosts,
            "allowLocalBinding": reach.binds_ports,
        },
        "credentials": {
            "envVars": [{"name": name, "mode": "deny"} for name in sorted(private_variables)]
        },
    }
