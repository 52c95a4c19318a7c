"""What git needs in order to commit from inside a sandbox that hides the home folder."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

CREDENTIAL = re.compile(r"https?://[^/\s]+@|extraheader|password", re.IGNORECASE)
SETTINGS_QUERY = ("config", "--show-scope", "--get-regexp", r"^(user\.|core\.excludesfile)")
# The ignore list is copied into the sandbox, so a repository may not choose the file.
SETTING = re.compile(r"^(?:\w+\t(user\.(?:name|email))|global\t(core\.\w+)) (.+)", re.MULTILINE)
# A sandbox keeps a turn from creating these by putting empty stand-ins in their place,
# which `git add -A` would commit or choke on.
STAND_INS = (
    *(".claude", ".codex", ".mcp.json", ".agents", ".aws", ".idea", ".vscode", ".ripgreprc"),
    *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zprofile", ".gitconfig", ".gitmodules"),
)


def worktree_record(workspace: Path) -> Path | None:
    """The folder in which a repository keeps this linked worktree's index and HEAD.

    A turn might have written the `.git` file, so the repository has to point back.
    """
    with suppress(OSError, ValueError):
        pointer = (workspace / ".git").read_text().removeprefix("gitdir:").strip()
        record = (workspace / pointer).resolve()
        if record.parent.name == "worktrees" and not record.is_relative_to(workspace):
            back = (record / (record / "gitdir").read_text().strip()).resolve()
            return record if back == workspace / ".git" else None
    return None


def holds_credentials(config: Path) -> bool:
    return os.path.isfile(config) and bool(CREDENTIAL.search(config.read_text(errors="replace")))


def variables(settings: str, env: Mapping[str, str], home: Path, tmp: Path) -> dict[str, str]:
    """Hand on the owner's name and ignore list, from the output of SETTINGS_QUERY.

    The rest of ~/.gitconfig stays out: it may hold tokens.
    """
    found = {user or core: value for user, core, value in SETTING.findall(settings)}
    usual = Path(env.get("XDG_CONFIG_HOME") or home / ".config") / "git/ignore"
    ignore = home / found.pop("core.excludesfile", str(usual)).removeprefix("~/")
    ignored = "".join(f"/{name}\n" for name in STAND_INS).encode()
    with suppress(OSError):
        ignored += ignore.read_bytes()
    (tmp / "gitignore").write_bytes(ignored)
    found["core.excludesfile"] = str(tmp / "gitignore")
    pairs = {"GIT_CONFIG_COUNT": str(len(found))}
    for number, (key, value) in enumerate(found.items()):
        pairs |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return pairs
