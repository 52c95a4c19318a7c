"""Attachments: moving them in chunks, as actions, and reading and saving them."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from relay import limits
from relay.actions import Action
from relay.errors import Refusal
from relay.proofs import claims
from relay.protocol.files import Download, Upload
from relay.protocol.model import Attachment
from relay.text import clip, encodable, printable
from relay.transport.pacing import Progress as Progress
from relay.transport.pacing import in_pieces

_ANSWER_HEAD = 16 * limits.KIB


def read_file(path: Path) -> bytes:
    """A file's bytes, without ever reading far past the limit."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.ATTACHMENT + 1)
    except OSError as error:
        raise Refusal("file", f"Cannot read {path}: {error.strerror}. Check the path.") from None
    check_size(path.name, len(data))
    return data


def check_size(name: str, size: int) -> None:
    if size > limits.ATTACHMENT:
        raise Refusal(
            "too_large",
            f"{name} is over the {limits.ATTACHMENT // limits.MIB} MiB limit for an attachment. "
            "Compress it or split it.",
        )


def check_count(files: int) -> None:
    if files > limits.ATTACHMENTS:
        raise Refusal(
            "too_large", f"A message takes at most {limits.ATTACHMENTS} files. Send an archive."
        )


def upload(
    name: str,
    data: bytes,
    progress: Progress | None = None,
    answer_to: int | None = None,
    on_start: Callable[[str], object] = lambda file_id: None,
) -> Action[str]:
    """Returns the id to put in a message's `files`."""
    file = Attachment(encodable(name), len(data), hashlib.sha256(data).hexdigest())
    file_id = f"{os.urandom(12).hex()}-{mark_of(file)}"
    on_start(file_id)

    def piece(chunk: int, offset: int, length: int) -> Upload:
        start = chunk * limits.CHUNK + offset
        return Upload(file_id, file, chunk, data[start : start + length], answer_to, offset)

    yield from in_pieces(len(data), piece, progress)
    return file_id


def mark_of(file: Attachment) -> str:
    """What a message's proof says of a file, under the name that the relay will give it."""
    return claims.file_mark(Attachment(stored_name(file.name), file.size, file.sha256))


def stored_name(name: str) -> str:
    return safe_name(name[:1000], hidden=True)


def fit_answer(text: str, answer_to: int | None = None) -> Action[tuple[str, list[str]]]:
    """An answer's body, and the ids of the files that hold all of it if it is too long."""
    body, parts = split_answer(text)
    files = []
    for name, part in parts:
        files.append((yield from upload(name, part.tobytes(), answer_to=answer_to)))
    return body, files


def split_answer(text: str) -> tuple[str, list[tuple[str, memoryview]]]:
    """An answer over the limit is attached whole, in named parts, and its start is shown."""
    data = memoryview(text.encode())
    if len(data) <= limits.BODY:
        return text, []
    parts = [
        (f"answer-{number}.md" if start else "answer.md", data[start : start + limits.ATTACHMENT])
        for number, start in enumerate(range(0, len(data), limits.ATTACHMENT), 1)
    ]
    head = clip(text, _ANSWER_HEAD)
    note = f"[Cut here. All {len(data):,} bytes are attached as answer.md.]"
    # The hand-offs go first, since the cut may leave a code fence open.
    return "\n\n".join([*_handoffs(text, len(head)), head, note]), parts


def _handoffs(text: str, after: int) -> list[str]:
    """For each name, the first line from there on that opens with it."""
    from relay import mentions

    starts: dict[str, int] = {}
    for one in mentions.find(text, mentions.Roster([])):
        is_new = one.typed not in starts and len(starts) < limits.RECIPIENTS
        if is_new and one.opens_line and one.end > after:
            starts[one.typed] = text.rfind("\n", 0, one.start) + 1
    return [text[at : at + 1000].partition("\n")[0] for at in sorted({*starts.values()})]


def is_answer_part(name: str) -> bool:
    return bool(re.fullmatch(r"answer(-\d+)?\.md", name))


def whole_answer(body: str, parts: bytes) -> str:
    """The text in `parts` if `body` shows its start, and so was cut from it; or else `body`."""
    text = parts.decode(errors="replace")
    return text if len(parts) > limits.BODY and clip(text, _ANSWER_HEAD) in body else body


def download(
    channel: str, seq: int, index: int, file: Attachment, progress: Progress | None = None
) -> Action[bytes]:
    check_size(file.name, file.size)
    piece = partial(Download, channel, seq, index)
    data = b"".join((yield from in_pieces(file.size, piece, progress)))
    if hashlib.sha256(data).hexdigest() != file.sha256:
        raise Refusal("checksum", f"{file.name} arrived damaged and was not saved. Try again.")
    return data


def save(folder: Path, name: str, data: bytes) -> Path:
    """Write a new file directly in `folder`. A name in use gets a number: nothing is replaced."""
    wanted = Path(safe_name(name))
    numbered = (f"{wanted.stem}-{n}{wanted.suffix}" for n in itertools.count(2))
    candidates = itertools.chain([wanted.name], numbered)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        while True:
            path = folder / next(candidates)
            try:
                with path.open("xb") as file:
                    file.write(data)
            except FileExistsError:
                continue
            return path
    except OSError as error:
        raise Refusal(
            "file", f"Cannot save in {folder}: {error.strerror}. Choose another folder."
        ) from None


def safe_name(name: str, *, hidden: bool = False) -> str:
    """The last part of a name from any system, short enough for any disk."""
    last = printable(name).replace("\\", "/").rpartition("/")[2]
    last = last.replace("\n", " ").replace("\t", " ").strip()
    # A dotfile that lands in a project or a home can be run by whatever opens there next.
    if last.startswith(".") and not (hidden and last.strip(".")):
        last = "_" + last
    if len(last.encode()) > 240:
        stem, suffix = os.path.splitext(last)
        last = clip(stem, 220) + clip(suffix, 20)
    return last or "attachment"
