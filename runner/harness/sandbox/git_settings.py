"""Has git behave in a sandbox as it does by hand, though the home folder is hidden there."""

import hashlib
import os
import re
import shlex
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from runner.harness.sandbox.checkout import CREDENTIAL

QUERY = ("config", "--list", "--show-scope", "--show-origin", "-z")
WRAPPER = Path(__file__).with_name("git_wrapper.sh")
READERS_WRAPPER = Path(__file__).with_name("git_reader.sh")
# Credentials, and what needs a key, a daemon or a file that the sandbox does not have.
LEFT_OUT = re.compile(
    r"(credential|http|sendemail|imap|gpg|include|includeif|maintenance)\."
    r"|core\.(fsmonitor|askpass|excludesfile|attributesfile)$|commit\.template$"
    r"|.*\.\w*(gpgsign|signannotated|token|pass|passwd|secret|key)$"
)
INCLUDE = re.compile(r"include(if\..*)?\.path")
TOKEN = re.compile(r"(token|secret|api[_-]?key)\W?\s*[=:]|authorization:|bearer\s", re.IGNORECASE)
# These decide what a commit holds. Others than the owner get no more.
CONTENT = re.compile(r"user\.(name|email)$|(filter|merge|diff)\.|core\.(\w*crlf|eol)$")
# A sandbox keeps a turn from creating these by putting empty stand-ins in their place,
# which `git add -A` would commit or choke on.
STAND_INS = (
    *(".claude", ".codex", ".mcp.json", ".agents", ".aws", ".idea", ".vscode", ".ripgreprc"),
    *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zprofile", ".gitconfig", ".gitmodules"),
)
IN_CLAUDES_FOLDER = (
    *("agents", "commands", "hooks", "launch.json", "loop.md", "output-styles", "routines"),
    *("scheduled_tasks.json", "settings.json", "settings.local.json", "skills", "workflows"),
)
# To compare a file, LFS stores it. Outside the sandbox that has to be in its real store.
LFS_STORE_ASIDE = (
    'test -w "$(git rev-parse --git-common-dir)" || '
    "export GIT_CONFIG_PARAMETERS=\"'lfs.storage=${TMPDIR:-/tmp}/lfs'\""
)


class Setting(NamedTuple):
    scope: str
    file: str
    key: str
    value: str


class GitSettings:
    """From the output of QUERY in the workspace. `top` is what its relative paths start from."""

    def __init__(self, output: str, env: Mapping[str, str], home: Path, top: Path) -> None:
        self._all = list(_parse(output))
        self._home, self._top = home, top
        self._folder = Path(env.get("XDG_CONFIG_HOME") or home / ".config") / "git"

    def included(self) -> list[Path]:
        """The files that the settings take in, or would if they were there."""
        return [
            self._path(os.path.join(os.path.dirname(file), value) if value[:2] != "~/" else value)
            for _, file, key, value in self._all
            if INCLUDE.fullmatch(key)
        ]

    def hooks(self, *scopes: str) -> Path | None:
        value = self._last("core.hookspath", scopes)
        return self._path(value) if value else None

    def for_reading(self, *, skips_submodules: bool) -> dict[str, str]:
        """What `git status` needs where it cannot write, and cannot read every staged file."""
        settings = {"status.renames": "false"}
        if skips_submodules:  # git would look into them without the wrapper, and find no objects
            settings["diff.ignoreSubmodules"] = "dirty"
        if lfs := self._last("filter.lfs.process", ("system", "global", "local", "worktree")):
            settings["filter.lfs.process"] = f"{LFS_STORE_ASIDE}; {lfs}"
        return settings

    def write(
        self, parent: Path, git: str, prefix: Path, unread: Iterable[Path], *, everything: bool
    ) -> Path:
        """Put the copy in a folder that is named after it, and return that.

        `unread` are hidden files, at which `git add -A` would stop too.
        """
        paths = [prefix / name for name in STAND_INS]
        paths += [path.relative_to(self._top) for path in unread]
        stand_ins = "".join(map(ignore_line, paths))
        stand_ins += ".mcp.json\n" if prefix.parts else ""  # claude's, in the other packages
        contents = {
            "config": self._config(everything),
            "ignore": os.fsencode(stand_ins) + self._read("core.excludesfile", "ignore"),
            "attributes": self._read("core.attributesfile", "attributes"),
            "bin/git": WRAPPER.read_bytes().replace(b"@GIT@", os.fsencode(shlex.quote(git))),
        }
        folder = parent / f"git-{hashlib.sha256(repr(contents).encode()).hexdigest()[:16]}"
        contents["config"] += os.fsencode(_line("core.attributesfile", f"{folder}/attributes"))
        for name, content in contents.items():
            if not (file := folder / name).exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
                file.chmod(0o700)
        return folder

    def _config(self, everything: bool) -> bytes:
        system = dict.fromkeys(one.file for one in self._all if one.scope == "system")
        lines = [_line("include.path", file) for file in system]
        for scope, _, key, value in self._all:
            private = LEFT_OUT.match(key) or CREDENTIAL.search(key + value) or TOKEN.search(value)
            if scope == "global" and not private and (everything or CONTENT.match(key)):
                lines.append(_line(key, value))
        return os.fsencode("".join(lines))

    def _read(self, key: str, usual: str) -> bytes:
        # The file is copied into the sandbox, so a repository may not choose it.
        chosen = self._last(key, ("global",))
        with suppress(OSError):
            return (self._path(chosen) if chosen else self._folder / usual).read_bytes()
        return b""

    def _last(self, key: str, scopes: tuple[str, ...]) -> str | None:
        values = [one.value for one in self._all if one.key == key and one.scope in scopes]
        return values[-1] if values else None

    def _path(self, value: str) -> Path:
        whole = self._home / value[2:] if value.startswith("~/") else self._top / value
        return Path(os.path.realpath(whole))


def write_readers_wrapper(parent: Path, git: str, copies: Mapping[Path, Path]) -> Path:
    """A folder for PATH, whose git reads the objects of each of these git folders in its copy."""
    cases = "\n".join(
        f"{shlex.quote(str(common))}) export GIT_OBJECT_DIRECTORY={shlex.quote(str(copy))} ;;"
        for common, copy in copies.items()
    )
    script = READERS_WRAPPER.read_text().replace("@GIT@", shlex.quote(git))
    content = os.fsencode(script.replace("@COPIES@", cases))
    folder = parent / f"reader-{hashlib.sha256(content).hexdigest()[:16]}"
    if not (file := folder / "git").exists():
        folder.mkdir(exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=parent)  # another turn may be about to run it
        with open(handle, "wb") as opened:
            opened.write(content)
        os.chmod(draft, 0o700)
        os.replace(draft, file)
    return folder


def is_stand_in(path: str) -> bool:
    """Whether an empty file at this path would be one."""
    *folders, name = path.split("/")
    return name in STAND_INS or (folders[-1:] == [".claude"] and name in IN_CLAUDES_FOLDER)


def ignore_line(path: Path) -> str:
    """For this one path from the repository's top. No line can hold a line break."""
    return "/" + re.sub(r"[\\*?[ ]", r"\\\g<0>", str(path)).replace("\n", "?") + "\n"


def variables(folder: Path, overrides: Mapping[str, str]) -> dict[str, str]:
    """The copy ranks lowest, so the real settings win in a command that may leave the sandbox."""
    settings = {"core.excludesfile": str(folder / "ignore"), **overrides}
    env = {"GIT_CONFIG_SYSTEM": str(folder / "config"), "GIT_CONFIG_COUNT": str(len(settings))}
    for n, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{n}": key, f"GIT_CONFIG_VALUE_{n}": value}
    return env


def _parse(output: str) -> Iterator[Setting]:
    fields = iter(output.split("\0"))
    for scope, origin, entry in zip(fields, fields, fields, strict=False):
        key, has_value, value = entry.partition("\n")
        yield Setting(scope, origin.removeprefix("file:"), key, value if has_value else "true")


def _line(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, has_subsection, name = rest.rpartition(".")
    header = f"{section} {_quoted(subsection)}" if has_subsection else section
    return f"[{header}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + re.sub(r'[\\"]', r"\\\g<0>", text).replace("\n", "\\n") + '"'
