"""A home of its own for a served codex.

`codex app-server` has no switch to ignore the user's: it would start their MCP servers, and run
whatever their rules allow outside the sandbox, unasked, for anyone.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from runner import files
from runner.harness.base import BadConfig
from runner.harness.codex.settings import Settings

NOTES = ("AGENTS.md", "AGENTS.override.md")
# The login, with the lock that keeps two processes from renewing it at once, and the sessions.
SHARED_FILES = ("auth.json", "auth.lock", ".env")
SHARED_FOLDERS = ("sessions", "thread-writer-locks")
OWNERS = (*NOTES, "skills", ".credentials.json")  # the last holds MCP servers' logins
RULE = re.compile(r"\b(prefix|network)_rule\b")
# Rules are Starlark, so Starlark itself sorts them.
ONLY_RESTRICTIONS = """\
def party_prefix(pattern, decision="allow", *more, **named):
    if decision != "allow":
        prefix_rule(pattern, decision, *more, **named)

def party_network(host, protocol, decision, *more, **named):
    if decision != "allow":
        network_rule(host, protocol, decision, *more, **named)

"""


class Home(Struct, frozen=True):
    path: Path
    links: tuple[str, ...]
    rules: tuple[str, ...]

    def prepare(self) -> None:
        real, rules = self.path.parent, self.path / "rules"
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        for folder in rules, *(real / name for name in SHARED_FOLDERS):
            folder.mkdir(exist_ok=True)
        for name in self.links:
            with suppress(FileExistsError):
                (self.path / name).symlink_to(Path(os.pardir, name))
        # codex would note here that it trusts a folder, and then obey that folder's settings.
        (self.path / "config.toml").unlink(missing_ok=True)
        wanted = {rules / f"{_digest(text)}.rules": text for text in self.rules}
        for file, text in wanted.items():
            if not file.exists():
                files.replace(file, text.encode())
        for file in set(rules.glob("*.rules")) - set(wanted):
            file.unlink(missing_ok=True)


def choose(settings: Settings, *, from_owner: bool) -> Home:
    """A login in the keyring is filed under its home's path, so there are as few as can be."""
    real, *projects = settings.folders
    personal = [name for name in OWNERS if from_owner and _holds_something(real / name)]
    of_projects = sorted({text for folder in projects for text in _restrictions(folder)})
    name = "party-tui" + "-own" * bool(personal)
    name += f"-{_digest(''.join(of_projects))}" * bool(of_projects)
    links = (*SHARED_FILES, *SHARED_FOLDERS, *(OWNERS if personal else ()))
    if personal:
        (real / "skills").mkdir(exist_ok=True)
    return Home(real / name, links, (*_restrictions(real), *of_projects))


def _holds_something(path: Path) -> bool:
    return any(path.glob("[!.]*")) if os.path.isdir(path) else os.path.exists(path)


def _restrictions(folder: Path) -> Iterator[str]:
    """The rules that forbid a command or ask about it. They hold whoever asks."""
    for file in filter(os.path.isfile, sorted(folder.glob("rules/*.rules"))):
        try:
            yield ONLY_RESTRICTIONS + RULE.sub(r"party_\1", file.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise BadConfig(f"Cannot read {file}: {error}. Mend it, then try again.") from None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
