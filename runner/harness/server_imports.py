"""Follows a script's imports through the workspace, as far as its text names them."""

import ast
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

JAVASCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
SPECIFIER = re.compile(r"""\b(?:from|import|require)\s*\(?\s*["'`]([^"'`\n\0]{1,250})["'`]""")


def reached_from(scripts: Iterable[Path], root: Path) -> set[Path]:
    """Those scripts, the files that they import, and the folders of the packages that they do."""
    found: set[Path] = set()
    waiting = list(scripts)
    while waiting:
        place = Path(os.path.realpath(waiting.pop()))
        if place not in found and place.is_relative_to(root) and os.path.exists(place):
            found.add(place)
            with suppress(OSError, SyntaxError, ValueError, RecursionError):
                waiting += _imports(place, root) if place.is_file() else ()
    return found


def _imports(file: Path, root: Path) -> Iterator[Path]:
    above = [folder for folder in file.parents if folder.is_relative_to(root)]
    if "node_modules" in file.parts or "site-packages" in file.parts:
        return  # watched as a whole
    if file.suffix == ".py":
        # A script outside a package often puts a folder above it on the path.
        bases = [*above, root / "src"]
        for name in _python_modules(file.read_bytes()):
            for base in bases:
                yield from filter(os.path.isfile, _python_files(base, name))
    elif file.suffix in JAVASCRIPT:
        for name in SPECIFIER.findall(file.read_text(errors="replace")):
            if name.startswith("."):
                yield from filter(os.path.isfile, _javascript_files(file.parent / name))
                continue
            package = "/".join(name.split("/")[: 2 if name.startswith("@") else 1])
            for installed in (folder / "node_modules" for folder in above):
                if os.path.exists(installed / package):  # perhaps a link to one of a monorepo
                    yield from (installed, installed / package)


def _python_modules(source: bytes) -> Iterator[str]:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module or ''}.{alias.name}" for alias in node.names)


def _python_files(base: Path, module: str) -> Iterator[Path]:
    for part in filter(None, module.split(".")):
        yield from (base / f"{part}.py", (base := base / part) / "__init__.py")


def _javascript_files(named: Path) -> Iterator[Path]:
    stem = str(named).removesuffix(named.suffix)  # TypeScript names its files by their output
    yield from (named, named / "package.json")
    for start in named, stem, named / "index":
        yield from (Path(f"{start}{ending}") for ending in (*JAVASCRIPT, ".json"))
