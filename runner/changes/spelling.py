"""Names that differ only in letter case, which macOS's usual disk takes for one."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable

from runner.changes.patch import folders_of


def folded(path: bytes) -> str:
    return os.fsdecode(path).casefold()


def aliases(top: bytes, paths: Iterable[bytes]) -> dict[bytes, bytes]:
    """Those of `paths` that the disk lists only as another of them, each with that other."""

    @functools.cache
    def listing(folder: bytes) -> set[bytes]:
        try:
            return set(os.listdir(os.path.join(top, folder)))
        except OSError:
            return set()

    def is_listed(path: bytes) -> bool:
        steps = map(os.path.split, (*folders_of(path), path))
        return all(name in listing(folder) for folder, name in steps)

    alike = defaultdict(set)
    for path in paths:
        alike[folded(path)].add(path)
    found: dict[bytes, bytes] = {}
    for names in alike.values():
        if len(names) > 1 and (listed := set(filter(is_listed, names))):
            found |= dict.fromkeys(names - listed, min(listed))
    return found
