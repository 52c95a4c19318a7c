"""The owner's skills, commands and sub-agents, as a plugin that a confined claude will load.

A turn may have written a project's, so each is copied with only its words. What would act
outside the sandbox stays behind: hooks, servers, permissions, memory and worktrees.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from runner.harness.claude import settings
from runner.harness.sandbox.reach import Reach

PLUGIN = "project"
MAX_FILE_CHARACTERS = 256_000
HARMLESS_KEYS = (
    *("name", "description", "when_to_use", "argument-hint", "arguments", "paths", "model"),
    *("effort", "context", "agent", "disable-model-invocation", "user-invocable", "tools"),
    *("disallowedTools", "disallowed-tools", "skills", "maxTurns"),
)
FRONT_MATTER = re.compile(r"\s*---[^\n]*\n(.*?)^---[^\n]*\n?", re.DOTALL | re.MULTILINE)
# A key with its value, which may go on in indented lines or in a list.
ENTRY = re.compile(r"^([\w-]+):.*\n(?:(?:[ \t].*|- .*|)\n)*", re.MULTILINE)
NAME = re.compile(r"^name:\s*[\"']?([\w-]+)", re.MULTILINE)


class Extensions(Struct, frozen=True):
    files: dict[str, str] = {}  # by their path in the plugin
    folders: tuple[Path, ...] = ()  # the owner's own skills, whose other files a turn must read

    @property
    def agents(self) -> set[str]:
        texts = (text for name, text in self.files.items() if name.startswith("agents/"))
        return {found[1] for text in texts if (found := NAME.search(text))}

    def write(self, plugin: Path) -> None:
        manifest = {".claude-plugin/plugin.json": f'{{"name": "{PLUGIN}"}}'}
        for name, text in (manifest | self.files).items():
            (plugin / name).parent.mkdir(parents=True, exist_ok=True)
            (plugin / name).write_text(text, "utf-8")


def find(reach: Reach, env: Mapping[str, str]) -> Extensions:
    config = settings.config_folder(env)
    own = dict(_in_folder(config))
    found = dict(own)
    for folder in settings.project_folders(reach.workspace):
        found |= {name: file for name, file in _in_folder(folder / ".claude") if reach.shows(file)}
    skills = {name: file for name, file in own.items() if name.startswith("skills/")}
    found |= skills  # as by hand, the owner's skill wins, and the project's sub-agent
    return Extensions(
        {name: _copy(file, is_skill=name.startswith("skills/")) for name, file in found.items()},
        tuple(file.parent.resolve() for file in skills.values()),
    )


def _in_folder(folder: Path) -> Iterator[tuple[str, Path]]:
    for pattern in "skills/*/SKILL.md", "commands/**/*.md", "agents/**/*.md":
        for file in sorted(folder.glob(pattern)):
            if os.path.isfile(file) and os.access(file, os.R_OK):
                yield str(file.relative_to(folder)), file


def _copy(file: Path, *, is_skill: bool) -> str:
    with file.open(encoding="utf-8-sig", errors="replace") as reader:
        text = reader.read(MAX_FILE_CHARACTERS)
    front = FRONT_MATTER.match(text)
    entries = ENTRY.finditer(front[1] if front else "")
    kept = "".join(entry[0] for entry in entries if entry[1] in HARMLESS_KEYS)
    body = text[front.end() if front else 0 :]
    if is_skill:
        folder = str(file.parent.resolve())
        body = body.replace("${CLAUDE_SKILL_DIR}", folder)
        body += f"\n\nThis skill's files are in {folder}: use that as its base directory."
    return f"---\n{kept}\n---\n{body}"
