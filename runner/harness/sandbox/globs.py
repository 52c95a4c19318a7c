"""Absolute globs in git's style: `**` is any depth, and a match covers all below it."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

PATTERN_CHARACTERS = re.compile(r"[*?[\]{}]")
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")


def spelled_out(glob: str) -> list[str]:
    """`{a,b}` as two globs, since only one of the sandboxes reads braces."""
    if not (found := _ALTERNATIVES.search(glob)):
        return [glob]
    before, after = glob[: found.start()], glob[found.end() :]
    return [one for word in found[1].split(",") for one in spelled_out(before + word + after)]


def inside(glob: str, folder: Path) -> list[str]:
    """What of `glob` lies in `folder`, as globs that start there: a sandbox searches from a
    glob's fixed start, and would otherwise go through the whole disk."""
    parts = Path(glob).parts
    while parts[-1] == "**":
        parts = parts[:-1]
    rests = _rests(parts, folder.parts)
    return [str(folder)] if () in rests else sorted(str(folder.joinpath(*rest)) for rest in rests)


def covers(globs: Iterable[str], path: Path) -> bool:
    return any(() in _rests(Path(glob).parts, path.parts) for glob in globs)


def _rests(glob: tuple[str, ...], names: Sequence[str]) -> set[tuple[str, ...]]:
    """Each end of the glob that can be left once it has matched these names."""
    rests = {glob}
    for name in names:
        following = set()
        for rest in rests:
            while rest[:1] == ("**",):
                following.add(rest)
                rest = rest[1:]
            if not rest or fnmatchcase(name, rest[0]):
                following.add(rest[1:])
        rests = following
    return rests
