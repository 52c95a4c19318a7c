"""What a sandboxed turn may read, write and reach, in terms that suit either CLI."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from runner.harness.base import BadConfig, Options, Turn
from runner.harness.sandbox import git, toolchains
from runner.harness.sandbox.toolchains import within

# Denied under read-only, at any depth and in any letter case; so is all that is in them.
SECRET_NAMES = (
    *(".env*", "*.env", ".dev.vars", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore"),
    *("*.ppk", "*.kdbx", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.tfstate*"),
    *("*.tfvars", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials"),
    *("credentials.json", ".credentials.json", "credentials.toml", "service-account*.json"),
    *("secrets.json", "secrets.y*ml", "secrets.toml", "kubeconfig", ".mcp.json"),
    *("settings.local.json", ".secrets", ".ssh", ".aws", ".gnupg", ".kube"),
)
# What an agent's CLI or git would later run outside any sandbox.
PROTECTED_NAMES = (".claude", ".codex", ".mcp.json")
PATTERN_CHARACTERS = re.compile(r"[*?[\]{}]")


class Reach(Struct, frozen=True):
    """Everything not named here is out of reach, but for the system's own folders."""

    workspace: Path
    shared: tuple[Path, ...]  # to read: `--allow-read`, and the request's attachments
    toolchains: tuple[Path, ...]  # to read, from a shell
    writable: tuple[Path, ...]
    protected: tuple[Path, ...]  # inside `writable`, but only to read
    hidden: tuple[Path, ...]  # inside the above, but not even to read
    secrets: tuple[str, ...]  # names in the workspace that are hidden too
    hosts: tuple[str, ...]

    def shows(self, path: Path) -> bool:
        """Whether the turn could read this file of the workspace for itself."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self.workspace) or within(real, self.hidden):
            return False
        names = real.relative_to(self.workspace).parts
        return not any(fnmatchcase(n.lower(), secret) for n in names for secret in self.secrets)


def check_allowances(options: Options) -> None:
    for host in options.allow_hosts:
        if "/" in host or "," in host or len(host.split()) != 1:
            raise BadConfig(f"--allow-host takes one host, such as pypi.org, not {host!r}.")
    for folder in options.allow_read:
        if not folder.expanduser().exists():
            raise BadConfig(f"--allow-read {folder} does not exist. Check the path.")


def plan(turn: Turn, options: Options, env: Mapping[str, str], private: Iterable[Path]) -> Reach:
    """Work out a turn's reach. `private` holds keys: it stays hidden wherever it lies."""
    workspace = turn.workspace.resolve()
    shared = [turn.attachments.resolve()] if turn.attachments else []
    tools: list[Path] = []
    writable: list[Path] = []
    protected: list[Path] = []
    secret = [options.party_home, *private, *filter(None, [options.mcp_config])]
    writes = turn.tier == "workspace-write"
    if writes:
        shared += [folder.expanduser().resolve() for folder in options.allow_read]
        tools += toolchains.folders(env, home_of(env), workspace)
        writable.append(workspace)
        protected += [workspace / name for name in PROTECTED_NAMES]
        if link := next(filter(os.path.islink, [*protected, workspace / ".git"]), None):
            raise BadConfig(
                f"{link} is a link, which a turn could replace with settings that later run "
                "outside the sandbox. Put the real thing there, or serve with --access read-only."
            )
        if workspace in (own := Path(sys.prefix).resolve()).parents:
            protected.append(own)  # the party tools run from there, outside the sandbox
        if record := git.worktree_record(workspace):
            repository = record.parent.parent
            tools.append(repository)
            parts = [record, *(repository / name for name in ("objects", "refs", "logs"))]
            writable += filter(_is_real, parts)
            pointers = [record / name for name in ("commondir", "gitdir", "config.worktree")]
            protected += filter(_is_real, pointers)
        if not os.path.exists(workspace / ".git/HEAD"):  # each CLI guards a real repository
            protected.append(workspace / ".git")
    elif git.holds_credentials(workspace / ".git/config"):
        secret.append(workspace / ".git/config")

    readable = [workspace, *shared, *tools, *toolchains.SYSTEM]
    hidden = toolchains.outermost(
        real for path in secret if within(real := path.resolve(), readable) and real.exists()
    )
    for path in workspace, *hidden:
        if sign := PATTERN_CHARACTERS.search(str(path)):
            raise BadConfig(
                f"The sandbox would read the {sign[0]} in {path} as a pattern, and leave "
                "secrets uncovered. Rename that folder, or serve another."
            )
    if writes:
        # A folder that is a mount of its own cannot be renamed to bring a hidden one out.
        writable += [up for path in hidden for up in path.parents if workspace in up.parents]
    return Reach(
        workspace=workspace,
        shared=tuple(shared),
        toolchains=tuple(path for path in tools if not within(path, hidden)),
        writable=tuple(writable),
        protected=tuple(protected),
        hidden=hidden,
        secrets=() if writes else SECRET_NAMES,
        hosts=options.allow_hosts if writes else (),
    )


def home_of(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home()).resolve()


def safe_path(env: Mapping[str, str], workspace: Path) -> str:
    """PATH for what runs outside the sandbox: no folder that a turn can write."""
    entries = [Path(entry) for entry in env.get("PATH", os.defpath).split(os.pathsep)]
    outside = (e for e in entries if e.is_absolute() and not within(e.resolve(), [workspace]))
    return os.pathsep.join(map(str, outside))


def in_any_case(pattern: str) -> str:
    return re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", pattern)


def _is_real(path: Path) -> bool:
    return os.path.exists(path) and os.path.realpath(path) == str(path)
