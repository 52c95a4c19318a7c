"""Reads a workspace's CLAUDE.md, which claude leaves out when it is confined.

Links and `@file` imports are followed only to what the turn could read for itself.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from runner.harness.sandbox.reach import Reach

MAX_FILE_CHARACTERS = 64_000
MAX_FILES = 40
IMPORT = re.compile(r"```.*?```|`[^`\n]*`|(?<!\S)@(\S*[^\s.,;:)])", re.DOTALL)


def read(reach: Reach, *, personal: bool) -> str:
    root = reach.workspace
    files = [root / "CLAUDE.md", root / ".claude/CLAUDE.md"]
    if not any(map(os.path.exists, files)):
        files = [root / "AGENTS.md"]
    files += sorted(root.glob(".claude/rules/**/*.md"))
    if personal:
        files.append(root / "CLAUDE.local.md")
    seen: set[Path] = set()
    return "\n\n".join(part for file in files for part in _with_imports(file, reach, seen))


def _with_imports(file: Path, reach: Reach, seen: set[Path]) -> Iterator[str]:
    if not (os.path.isfile(file) and os.access(file, os.R_OK) and reach.shows(file)):
        return
    if (file := file.resolve()) in seen or len(seen) == MAX_FILES:
        return
    seen.add(file)
    with file.open(encoding="utf-8-sig", errors="replace") as reader:
        text = reader.read(MAX_FILE_CHARACTERS)
    yield f"The project's instructions, from {file.relative_to(reach.workspace)}:\n\n{text}"
    for name in filter(None, IMPORT.findall(text)):
        yield from _with_imports(file.parent / name, reach, seen)
