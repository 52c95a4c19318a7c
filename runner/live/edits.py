"""Adds our entries to a user's settings file, or takes them out, and keeps all the rest."""

from __future__ import annotations

import json
import re
import shutil
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from relay.errors import Refusal
from runner import files

Json = dict[str, Any]
Edit = Callable[[str], str]  # on text with plain line ends; an empty text is no file

_EMPTIED = "party setup: emptied"
# The header of an emptied table, and the two comments that release 0.1.0 put around ours.
_LEFTOVERS = rf"(?m)(?:^\n)?^(?:.*# {_EMPTIED}|# party setup: (?:begin|end))(?:\n|\Z)"
_BOM = "\ufeff"


class Unfit(Exception):
    """Why a file cannot be edited."""


class FileEdit:
    """Worked out in full before any file is written."""

    def __init__(self, project: Path, name: str, edit: Edit) -> None:
        self.project, self.name, self.path = project, name, project / name
        try:
            self._raw = self.path.read_bytes().decode() if self.path.exists() else ""
            self.before = self._raw.removeprefix(_BOM).replace("\r\n", "\n")
            self.after = edit(self.before)
        except OSError as error:
            raise self._refusal(f"{error.strerror}") from None
        except UnicodeError:
            raise self._refusal("it is not UTF-8. Save it as UTF-8") from None
        except RecursionError:
            raise self._refusal("it is nested too deeply") from None
        except Unfit as error:
            raise self._refusal(str(error)) from None

    def entries(self, after: bool) -> Json:
        text = self.after if after else self.before
        return tomllib.loads(text) if self.name.endswith(".toml") else _parse_json(text)

    def settings(self) -> list[str]:
        """Those that change, one a line. The user's others may hold keys, and are left out."""
        old, new = (list(_flat(self.entries(after))) for after in (False, True))
        return [f"- {x}" for x in old if x not in new] + [f"+ {x}" for x in new if x not in old]

    def apply(self) -> None:
        if self.after == self.before:
            return
        text = self.after.replace("\n", "\r\n") if "\r\n" in self._raw else self.after
        data = (_BOM * self._raw.startswith(_BOM) + text).encode(errors="backslashreplace")
        try:
            if self.after or self.path.is_symlink():
                self._write(data if self.after or self.path.suffix != ".json" else b"{}\n")
            else:
                self.path.unlink()
                with suppress(OSError):  # from the first folder that holds something else
                    for folder in Path(self.name).parents[:-1]:
                        (self.project / folder).rmdir()
        except OSError as error:
            raise self._refusal(f"{error.strerror}") from None

    def _write(self, data: bytes) -> None:
        """In one step, through a link, and with the file's own mode."""
        target = self.path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)

        def create(draft: Path) -> BinaryIO:
            draft.touch()
            if target.exists():
                shutil.copymode(target, draft)
            return draft.open("wb")

        files.write_whole(target, data, create)

    def _refusal(self, cause: str) -> Refusal:
        return Refusal("file", f"Cannot edit {self.path}: {cause}. Fix that, then run this again.")


def in_json(change: Callable[[Json], object]) -> Edit:
    def edit(text: str) -> str:
        before, after = _parse_json(text), _parse_json(text)
        change(after)
        if after == before:
            return text
        indent = found[0] if (found := re.search(r'(?m)^[ \t]+(?=")', text)) else 2
        return json.dumps(after, indent=indent, ensure_ascii=False) + "\n" if after else ""

    return edit


def put(table: Json, path: str, change: Callable[[Any], Any], empty: Json | list[Any]) -> None:
    """Replace what is at the dotted `path`. A value that this leaves empty is dropped."""
    key, _, rest = path.partition(".")
    blank = {} if rest else empty
    old = table.get(key, blank)
    if type(old) is not type(blank):
        raise Unfit(f'"{key}" should be {"a list" if blank == [] else "an object"}')
    if rest:
        put(new := dict(old), rest, change, empty)
    else:
        new = change(old)
    if new:
        table[key] = new
    elif old:
        del table[key]


def in_toml(path: tuple[str, ...], change: Callable[[Json | None], Json | None]) -> Edit:
    """Replace the table at `path`, which may be None before or after. A new one goes last."""

    def edit(text: str) -> str:
        import tomlkit

        old = _table_at(_parse_toml(text, "it is not valid TOML"), path)
        if (new := change(old)) == old:
            return text
        rest = text if old is None else _without_table(text, path)
        if new is None:
            return rest
        for key in reversed(path):
            new = {key: new}
        after = (rest and rest.removesuffix("\n") + "\n\n") + tomlkit.dumps(new)
        _parse_toml(after, f"its `{path[0]}` is written inline. Make it a [table]")
        return after

    return edit


def _table_at(document: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _without_table(text: str, path: tuple[str, ...]) -> str:
    """tomlkit would drop the comments after a table with it, and those are about the next one."""
    import tomlkit
    from tomlkit.container import Container
    from tomlkit.items import Table

    def empty(container: Container, at: tuple[str, ...]) -> None:
        for key, item in list(container.body):
            if key is None:
                continue
            inside = (*at, key.key)[: len(path)] == path
            if isinstance(item, Table):
                empty(item.value, (*at, key.key))
                if inside:
                    item.comment(_EMPTIED)
            elif inside:
                container.remove(key)

    document = tomlkit.parse(text)
    empty(document, ())
    after = re.sub(_LEFTOVERS, "", document.as_string())
    after = after if text.startswith("\n") else after.lstrip("\n")
    if _table_at(_parse_toml(after, "it could not be rewritten"), path) is not None:
        raise Unfit(f"its `{'.'.join(path)}` is written inline. Take that out")
    return after


def _flat(value: Any, path: str = "") -> Iterator[str]:
    match value:
        case {"hooks": [*entries]}:
            yield from _flat(entries, path)
        case {"command": str(command), "args": [*args]}:
            yield f"{path}: {' '.join(map(str, [command, *args]))}"
            yield from _flat({k: v for k, v in value.items() if k not in ("command", "args")}, path)
        case {"type": "command", "command": command}:
            yield f"{path}: {command}"
        case dict():
            for key, item in value.items():
                yield from _flat(item, f"{path}.{key}".lstrip("."))
        case list() if path.endswith("env_vars"):
            yield f"{path}: {' '.join(map(str, value))}"
        case list():
            for item in value:
                yield from _flat(item, path)
        case _:
            yield f"{path}: {value}"


def _parse_toml(text: str, cause: str) -> Json:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Unfit(f"{cause} ({error})") from None


def _parse_json(text: str) -> Json:
    def without_repeats(pairs: list[tuple[str, Any]]) -> Json:
        table: Json = {}
        for key, value in pairs:
            if key in table:
                raise Unfit(f'it has "{key}" twice, and one would be lost')
            table[key] = value
        return table

    try:
        document = json.loads(text if text.strip() else "{}", object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON ({error.msg})"
        if text.startswith(("//", "/*", "#"), error.pos):
            cause = "a comment, which JSON does not allow"
        elif re.search(r",\s*\Z", text[: error.pos + text.startswith(",", error.pos)]):
            closes = re.match(r",?\s*[]}]", text[error.pos :])
            cause = "a trailing comma, which JSON does not allow" if closes else cause
        raise Unfit(f"line {error.lineno}, column {error.colno}: {cause}") from None
    if not isinstance(document, dict):
        raise Unfit("it should hold one JSON object")
    return document
