"""The history without its drafts, for a reader from whom git's own objects are hidden."""

import hashlib
import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

from msgspec import Struct

from runner.harness.sandbox.repositories import Repository

# Each change adds a pack. Beyond this they are made into one.
MOST_PACKS = 16
# The deltas that git has are kept. To search for more would take most of the time.
PACK = ("pack-objects", "--quiet", "--window=0", "--delta-base-offset", "--compression=1")


class _Pack(Struct):
    ids: set[bytes]
    files: list[Path]


class Copies:
    """One for each repository, at a path that stays the same, so that a kept CLI can be reused."""

    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self._lock = threading.Lock()
        self._packs: dict[Path, list[_Pack]] = {}  # each by the folder that it is a copy of
        self._too_slow: dict[Path, set[bytes]] = {}

    def of(self, repository: Repository, ids: set[bytes]) -> Path | None:
        """A folder of objects with just these, if one can be made. It blocks."""
        objects = repository.objects
        with self._lock:
            for gone in [one for one in self._packs if not one.exists()]:
                self._remove(gone)
            try:
                # A timeout is not to be waited for at every turn.
                if self._too_slow.get(objects) != ids and _stands_alone(repository):
                    self._update(repository, ids)
                    return self._folder(objects)
            except subprocess.TimeoutExpired:
                self._too_slow[objects] = ids
            except (OSError, subprocess.SubprocessError):
                pass
            self._remove(objects)
            return None

    def _folder(self, objects: Path) -> Path:
        return self._parent / f"objects-{hashlib.sha256(os.fsencode(objects)).hexdigest()[:16]}"

    def _remove(self, objects: Path) -> None:
        self._packs.pop(objects, None)
        shutil.rmtree(self._folder(objects), ignore_errors=True)

    def _update(self, repository: Repository, ids: set[bytes]) -> None:
        folder = self._folder(repository.objects) / "pack"
        folder.mkdir(parents=True, exist_ok=True)
        before = self._packs.get(repository.objects, [])
        packs = [one for one in before if one.ids <= ids and all(map(Path.exists, one.files))]
        if missing := ids.difference(*(one.ids for one in packs)):
            if len(packs) >= MOST_PACKS:
                packs, missing = [], ids
            packs.append(_Pack(missing, self._pack(repository, missing, folder)))
        # Last, since another turn may be reading.
        for stale in set(folder.iterdir()).difference(*(one.files for one in packs)):
            stale.unlink()
        self._packs[repository.objects] = packs

    def _pack(self, repository: Repository, ids: set[bytes], folder: Path) -> list[Path]:
        # git drafts a pack among its objects, so it is given others that borrow the real ones.
        with tempfile.TemporaryDirectory(dir=self._parent) as scratch:
            for name in "info", "pack":
                Path(scratch, name).mkdir()
            Path(scratch, "info/alternates").write_bytes(os.fsencode(repository.objects))
            listed = b"".join(id + b"\n" for id in sorted(ids))
            repository.git(*PACK, f"{scratch}/pack/pack", stdin=listed, objects=Path(scratch))
            # git finds a pack by its index, so that comes last.
            made = sorted(Path(scratch, "pack").iterdir(), key=lambda file: file.suffix == ".idx")
            return [file.replace(folder / file.name) for file in made]


def _stands_alone(repository: Repository) -> bool:
    """A turn could plant one that borrows from elsewhere, to have that copied into its reach."""
    objects = repository.objects
    if os.path.realpath(objects) != str(objects):
        return False
    for folder, folders, files in os.walk(objects):
        if any(os.path.islink(f"{folder}/{name}") for name in (*folders, *files)):
            return False
    alternates = objects / "info/alternates"
    return not (alternates.exists() and alternates.stat().st_size)
