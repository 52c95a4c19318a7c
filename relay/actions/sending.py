"""Posting a message or an answer, with its files."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from relay import limits
from relay.actions import Action, T, call
from relay.errors import Refusal, Unconfirmed, next_step
from relay.protocol.chat import Send
from relay.protocol.frames import Op
from relay.protocol.model import Message
from relay.transport import retry


class File(Struct, frozen=True):
    """One to attach. Each is read when its turn comes, so only one is in memory."""

    name: str
    read: Callable[[], bytes]
    progress: Callable[[int, int], object] | None = None  # bytes done, bytes in all


def files_at(paths: Sequence[str | os.PathLike[str]]) -> list[File]:
    if not paths:
        return []
    from relay.transport.transfer import read_file

    each = map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths)
    return [File(path.name, partial(read_file, path)) for path in each]


def send(post: Send, files: Sequence[File] = (), key: str | None = None) -> Action[Message]:
    """Repeated with the same `key`, it posts once."""
    retry.check_key(key)
    if (size := len(post.body.encode(errors="replace"))) > limits.BODY:
        raise retry.too_long(size)
    try:
        if not files:
            return (yield from call(post, key))
        return (
            yield from _with_files(files, lambda ids: replace(post, files=post.files + ids), key)
        )
    except Unconfirmed as doubt:
        doubt.next = next_step("send_again", key=doubt.key)
        raise


def reply(
    channel: str, seq: int, text: str, files: Sequence[File] = (), *, blocker: bool = False
) -> Action[Message]:
    """Answer a request. A text over the limit is attached whole, and its start is shown."""
    from relay.protocol.mailbox import Reply
    from relay.transport import transfer

    body, parts = transfer.split_answer(text)
    whole = [File(name, part.tobytes) for name, part in parts]
    return (
        yield from _with_files(
            [*whole, *files], lambda ids: Reply(channel, seq, body, ids, blocker)
        )
    )


def upload(files: Sequence[File]) -> Action[list[str]]:
    """The ids for a message that is sent later. Unless all arrive, none is left on the relay."""
    from relay.transport import transfer

    transfer.check_count(len(files))
    ids: list[str] = []

    def each() -> Action[list[str]]:
        for file in files:
            yield from transfer.upload(file.name, file.read(), file.progress, on_start=ids.append)
        return ids

    return (yield from _or_discard(each(), ids))


def discard(ids: list[str]) -> Action[None]:
    """Erase those uploads that no message has taken. If that fails, they go in a day."""
    from relay.protocol.files import Discard

    if ids:
        with suppress(Refusal):
            yield Discard(ids)


def _with_files(
    files: Sequence[File], write: Callable[[list[str]], Op[Message]], key: str | None = None
) -> Action[Message]:
    ids = yield from upload(files)
    message = yield from _or_discard(call(write(ids), key), ids)
    if key:  # it may have been a repeat, and then the message has the first attempt's files
        yield from discard(ids)
    return message


def _or_discard(action: Action[T], ids: list[str]) -> Action[T]:
    try:
        return (yield from action)
    except GeneratorExit:
        raise
    except BaseException as error:  # Ctrl+C, and a cancelled task, too
        if not (isinstance(error, Refusal) and error.code in ("unreachable", "closed")):
            yield from discard(ids)
        raise
