"""Where a workspace has its dependencies, and repositories of their own."""

import os
from collections.abc import Iterable
from pathlib import Path

from runner.harness.sandbox import checkout
from runner.harness.sandbox.checkout import Checkout

DEPENDENCIES = {
    *("node_modules", "bower_components", "vendor", "Pods", "deps", "__pypackages__", ".tox"),
    *(".nox", ".pixi", ".yarn", ".pnp.cjs", ".pnp.loader.mjs", ".pnpm-store"),
}
ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")


def is_dependency(path: Path) -> bool:
    return path.name in DEPENDENCIES or any(os.path.exists(path / s) for s in ENVIRONMENT_SIGNS)


def nested_checkouts(
    top: Path, *, skipping: Iterable[Path] = (), depth: int | None = None
) -> list[Checkout]:
    """Of a dependency folder, only those that lie directly in it. It blocks."""
    places: list[Path] = []
    skipped = set(map(str, skipping))
    for folder, folders, files in os.walk(top):
        names = {*folders, *files}
        if ".git" in names:
            places.append(Path(folder))
        folders[:] = sorted(n for n in folders if n != ".git" and f"{folder}/{n}" not in skipped)
        level = folder.count("/") - str(top).count("/")
        is_installed = os.path.basename(folder) in DEPENDENCIES or names & {*ENVIRONMENT_SIGNS}
        if level + 1 == depth or (level and is_installed):
            places += (Path(folder, name) for name in folders)
            folders.clear()
    return list(filter(None, (checkout.at(place) for place in places if place != top)))
