"""Files to attach, as people type, paste or drop their names."""

import glob
import io
import os
import shlex
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from relay import limits
from relay.errors import Refusal
from relay.transport import transfer

_MOST_IN_A_FOLDER = 10_000


def paths_in(typed: str) -> list[Path]:
    """One path as it stands, else several: quoted, escaped, globs or `file://` addresses."""
    if whole := _matches(typed):
        return whole
    try:
        words = shlex.split(typed)
    except ValueError:
        words = [typed]
    found = [(word, _matches(word)) for word in words]
    if missing := [word for word, paths in found if not paths]:
        name = typed if len(missing) == len(words) else missing[0]
        raise Refusal("file", f"Cannot read {name}: no such file. Check the path.")
    return list(dict.fromkeys(path for _, paths in found for path in paths))


def _matches(word: str) -> list[Path]:
    if "\0" in word:
        return []
    if word.startswith(("file:///", "file://localhost/", f"file://{os.uname().nodename}/")):
        word = os.fsdecode(unquote_to_bytes(urlsplit(word).path))
    if os.path.exists(word := os.path.expanduser(word)):
        return [Path(word)]
    return sorted(map(Path, islice(glob.iglob(word, recursive=True), limits.ATTACHMENTS + 1)))


def read(path: Path) -> tuple[str, bytes]:
    """A name and its bytes. A folder is zipped."""
    if not path.is_dir():
        return path.name, transfer.read_file(path)
    import zipfile

    name, packed = path.resolve().name, io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for count, file in enumerate(_visible_files(path)):
            if count == _MOST_IN_A_FOLDER:
                raise Refusal("too_large", f"{name} holds over {count:,} files. Attach a part.")
            inside = os.fsencode(Path(name, file.relative_to(path))).decode(errors="replace")
            archive.writestr(inside, transfer.read_file(file))
            transfer.check_size(name, packed.tell())
    return f"{name}.zip", packed.getvalue()


def _visible_files(folder: Path) -> Iterator[Path]:
    """Nobody means to send `.env` or `.git` along, or whatever a link leads to."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(parent, name)
            if path.is_file() and not (name.startswith(".") or path.is_symlink()):
                yield path
