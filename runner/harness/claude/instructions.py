"""Reads the CLAUDE.md files, which claude leaves out when it is confined.

In a project, links and `@file` imports are followed only to what the turn could read for itself.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from runner.harness.claude import settings
from runner.harness.sandbox.reach import Reach

MAX_FILE_CHARACTERS = 64_000
MAX_FILES = 40
IMPORT = re.compile(r"```.*?```|`[^`\n]*`|(?<!\S)@(\S*[^\s.,;:)])", re.DOTALL)

Shows = Callable[[Path], bool]


def of_workspace(reach: Reach, *, personal: bool) -> str:
    """What anyone's turn is told."""
    files = _in_folder(reach.workspace, personal=personal)
    return _Reader(None).read(files, reach.shows)


def of_owner(reach: Reach, env: Mapping[str, str]) -> str:
    """The owner's own notes, then those of each folder down to the workspace."""
    reader, config = _Reader(settings.home(env)), settings.config_folder(env)
    own = [config / "CLAUDE.md", *sorted(config.glob("rules/**/*.md"))]
    parts = [reader.read(own, lambda _: True)]
    project = settings.project_folders(reach.workspace)
    for folder in reversed(project[0].parents):
        # Another agent may write here, so these lead to nothing but Markdown beside them.
        files = [folder / "CLAUDE.md", folder / "CLAUDE.local.md"]
        parts.append(reader.read(files, _markdown_in(folder)))
    parts += (reader.read(_in_folder(folder, personal=True), reach.shows) for folder in project)
    return "\n\n".join(filter(None, parts))


class Nested:
    """The notes of the workspace's own folders: each is told once, when a file in it is read."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._told: set[Path] = set()

    def for_file(self, path: Path) -> str:
        root = self._reach.workspace
        parents = reversed(Path(os.path.realpath(root / path)).parents)
        folders = [one for one in parents if root in one.parents and one not in self._told]
        self._told.update(folders)
        files = [file for folder in folders for file in _in_folder(folder, personal=True)]
        return _Reader(None).read(files, self._reach.shows)


def _in_folder(folder: Path, *, personal: bool) -> list[Path]:
    files = [folder / "CLAUDE.md", folder / ".claude/CLAUDE.md"]
    if not any(map(os.path.exists, files)):
        files = [folder / "AGENTS.md"]
    files += sorted(folder.glob(".claude/rules/**/*.md"))
    return [*files, folder / "CLAUDE.local.md"] if personal else files


def _markdown_in(folder: Path) -> Shows:
    return lambda file: folder in file.resolve().parents and file.resolve().suffix == ".md"


class _Reader:
    def __init__(self, home: Path | None) -> None:
        self._home = home
        self._seen: set[Path] = set()

    def read(self, files: list[Path], shows: Shows) -> str:
        return "\n\n".join(part for file in files for part in self._with_imports(file, shows))

    def _with_imports(self, file: Path, shows: Shows) -> Iterator[str]:
        if not (os.path.isfile(file) and os.access(file, os.R_OK) and shows(file)):
            return
        if (file := file.resolve()) in self._seen or len(self._seen) == MAX_FILES:
            return
        self._seen.add(file)
        with file.open(encoding="utf-8-sig", errors="replace") as reader:
            text = reader.read(MAX_FILE_CHARACTERS)
        yield f"Instructions to follow, from {file}:\n\n{text}"
        for name in filter(None, IMPORT.findall(text)):
            home = self._home if name.startswith("~/") else None
            yield from self._with_imports(home / name[2:] if home else file.parent / name, shows)
