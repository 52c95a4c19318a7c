"""What a sandboxed turn may read, write and reach, in terms that suit either CLI."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from runner.harness.base import BadConfig, Options, Tier
from runner.harness.sandbox import checkout, globs
from runner.harness.sandbox.secrets import in_any_case
from runner.harness.sandbox.toolchains import within

# What an agent's CLI would later obey or run, outside any sandbox.
PROTECTED_NAMES = (".claude", ".codex", ".mcp.json")
_FROM_OTHERS = (
    "Secret files, and most that git ignores, are hidden from this turn. They may look empty, and "
    "what you write there is not kept. If `git mv` reports a cross-device link, use `mv`."
)
_DRAFTS = (
    "Stashed, staged and amended drafts are hidden too. git may call them corrupt, but they are "
    "whole. If `git diff` fails, use `git diff HEAD`, and if `--all` does, `--branches --tags`."
)
_FROM_THE_OWNER = "Secret files are hidden from this turn, and may look empty."
# claude's sandbox shows a hidden folder as empty, and codex's refuses to open it.
_HISTORY = (
    'If git says "bad object", or "not a git repository" though there is a .git, the history is '
    "hidden too, and neither damaged nor missing."
)


class Reach(Struct, frozen=True, kw_only=True):
    """Everything not named here is out of reach, but for the system's own folders."""

    workspace: Path
    top: Path  # for the owner's turns, the top of the checkout that the workspace is in
    shared: tuple[Path, ...]  # to read: `--allow-read`, the request's attachments, and `top`
    toolchains: tuple[Path, ...]  # to read, from a shell; git's folders among them
    writable: tuple[Path, ...]
    protected: tuple[Path, ...]  # inside `writable`, but only to read
    hidden: tuple[Path, ...]  # inside the above, but not even to read
    denied: tuple[str, ...]  # hidden too: the globs that the owner has denied to either CLI
    secrets: tuple[str, ...]  # hidden too: names, anywhere under `top`
    hosts: tuple[str, ...]
    binds_ports: bool  # a command may listen on loopback
    safe_path: str  # PATH for what runs outside the sandbox
    env: Mapping[str, str]  # for its shell, over what it inherits
    wrappers: tuple[Path, ...] = ()  # our own folders, first on a read-only turn's PATH
    why_no_history: str = ""  # a sentence, if all of git's objects are hidden

    @property
    def secret_globs(self) -> list[str]:
        return [f"{self.top}/**/{in_any_case(name)}" for name in self.secrets]

    def shows(self, path: Path) -> bool:
        """Whether the turn could read this file for itself."""
        real = Path(os.path.realpath(path))
        if not within(real, [self.workspace, *self.shared]) or within(real, self.hidden):
            return False
        return not globs.covers([*self.denied, *self.secret_globs], real)


def about_hidden(tier: Tier, from_owner: bool) -> str:
    """Untold, a model would report a hidden folder as empty, and a repository as damaged."""
    if not from_owner:
        return " ".join([_FROM_OTHERS, *([_DRAFTS] if tier == "read-only" else []), _HISTORY])
    return f"{_FROM_THE_OWNER} {_HISTORY}" if tier == "read-only" else ""


def check_allowances(options: Options) -> None:
    for host in options.allow_hosts:
        if "/" in host or "," in host or len(host.split()) != 1:
            raise BadConfig(f"--allow-host takes one host, such as pypi.org, not {host!r}.")
    for folder in options.allow_read:
        if not folder.expanduser().exists():
            raise BadConfig(f"--allow-read {folder} does not exist. Check the path.")


def home_of(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home()).resolve()


def safe_path(env: Mapping[str, str], *workspaces: Path | None) -> str:
    """PATH for what runs outside the sandbox: nothing in these, or in the checkouts around them."""
    folders = [workspace.resolve() for workspace in workspaces if workspace]
    folders += [found.top for one in folders if (found := checkout.around(one, home_of(env)))]
    entries = [Path(entry) for entry in env.get("PATH", os.defpath).split(os.pathsep)]
    outside = (e for e in entries if e.is_absolute() and not within(e.resolve(), folders))
    return os.pathsep.join(map(str, outside))
