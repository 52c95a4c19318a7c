"""The workspace's files that an MCP server would run: those it names, and those it would find."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from runner.harness import server_imports
from runner.harness.mcp_servers import Server

SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".rb", ".php", ".pyc", ".so")
PYTHON = re.compile(r"(^| )python[\d.]* (.* )?-[mc] ")
NODE_PACKAGE = re.compile(r"(^| )(npx|pnpx|bunx|(npm|pnpm|yarn) (exec|dlx)) ")
NODE_SETTINGS = (".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", "bunfig.toml")
PYTHON_PROJECT = re.compile(r"(^| )(uv|poetry|pdm|pipenv|hatch) run ")
PYTHON_SETTINGS = ("pyproject.toml", "setup.py", "uv.toml", "uv.lock", "Pipfile", ".python-version")
# These run whatever the project says.
ANYTHING = re.compile(
    r"(^| )((npm|pnpm|yarn|bun|go|cargo|dotnet) (run|start)|deno task|make|docker compose) "
)
UNWATCHED = (".git", "__pycache__", ".cache", ".vite")  # running it changes these


def fingerprint(server: Server, root: Path, path: str) -> bytes:
    """Empty if it runs nothing of the workspace. It blocks."""
    marks = []
    for place in sorted(set(_places(server, root, path))):
        if place.is_relative_to(root) and (mark := _mark(place)):
            marks.append(os.fsencode(place.relative_to(root)) + b"\0" + mark)
    return b"".join(marks)


def _places(server: Server, root: Path, path: str) -> Iterator[Path]:
    whole = [server.command, *server.args]
    words = [*whole, *(word for one in whole if " " in one for word in one.split())]
    line = " ".join(map(os.path.basename, " ".join(whole).split())) + " "
    named = [Path(os.path.normpath(root / word.rpartition("=")[2])) for word in words]
    entries = (str(root / entry) for entry in server.env.get("PATH", path).split(os.pathsep))
    if program := shutil.which(server.command, path=os.pathsep.join(entries)):
        named.append(Path(os.path.normpath(root / program)))
    starts = [file for file in named if os.path.isfile(file) and file.is_relative_to(root)]
    for file in starts:
        yield from _with_its_neighbours(file, root)
    names = [word for word in words if re.fullmatch(r"@?\w[\w./@-]*", word) and ".." not in word]
    if PYTHON.search(line) or PYTHON_PROJECT.search(line):
        yield from (*root.glob("*.py"), *root.glob("*/__init__.py"))  # found before any other
        for name in names:
            module = name.partition(".")[0].replace("-", "_")
            starts += (*_scripts_in(root / module), *_scripts_in(root / "src" / module))
            starts.append(root / f"{module}.py")
    yield from (*starts, *server_imports.reached_from(starts, root))
    if PYTHON_PROJECT.search(line):
        yield from (root / name for name in (*PYTHON_SETTINGS, ".venv"))
    if NODE_PACKAGE.search(line):
        yield from _of_node(names, root)
    if ANYTHING.search(line):
        yield root


def _with_its_neighbours(file: Path, root: Path) -> Iterator[Path]:
    if os.path.isfile(file.parent.parent / "pyvenv.cfg"):
        yield file.parent.parent
    elif file.is_relative_to(root / "node_modules"):
        yield root / "node_modules"
    elif file.suffix in SCRIPTS:
        yield from root.glob(f"*{file.suffix}") if file.parent == root else _scripts_in(file.parent)
        yield from file.parent.glob("*/__init__.py") if file.suffix == ".py" else ()


def _of_node(names: list[str], root: Path) -> Iterator[Path]:
    """An installed package wins over the registry's, and its programs over the machine's."""
    installed = root / "node_modules"
    yield from (root / name for name in NODE_SETTINGS)
    yield from (installed / ".bin" / name for name in ("node", "sh", "bash", "env"))
    packages = [re.sub(r"(?<=.)@.*", "", name) for name in names]
    if any(os.path.lexists(installed / at / name) for name in packages for at in ("", ".bin")):
        yield installed
    with suppress(OSError):
        manifest = (root / "package.json").read_text(errors="replace")
        if '"bin"' in manifest and any(f'"{name}"' in manifest for name in packages):
            yield root


def _scripts_in(folder: Path) -> Iterator[Path]:
    return (Path(file) for file in _files_in(folder) if file.endswith(SCRIPTS))


def _files_in(top: Path) -> Iterator[str]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if name not in UNWATCHED)
        links = [name for name in folders if os.path.islink(os.path.join(folder, name))]
        yield from (os.path.join(folder, name) for name in sorted([*names, *links]))


def _mark(place: Path) -> bytes:
    """A whole folder is too much to read, and no turn can set a file's ctime back."""
    with suppress(OSError):
        if os.path.isfile(place):
            with place.open("rb") as reader:
                return hashlib.file_digest(reader, "sha256").digest()
        if os.path.isdir(place):
            times = [(file, os.lstat(file).st_ctime_ns) for file in _files_in(place)]
            return hashlib.sha256(ascii(times).encode()).digest()
        return b""
    return os.urandom(32)  # what cannot be read may have changed
