"""Posting a message or an answer, with its files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from relay import limits
from relay.actions import Action, call
from relay.errors import Unconfirmed, next_step
from relay.protocol.chat import Send
from relay.protocol.frames import Op
from relay.protocol.model import Message
from relay.transport import retry


class File(NamedTuple):
    """One to attach. Each is read when its turn comes, so only one is in memory."""

    name: str
    read: Callable[[], bytes]
    progress: Callable[[int, int], object] | None = None  # bytes done, bytes in all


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


def _with_files(
    files: Sequence[File], write: Callable[[list[str]], Op[Message]], key: str | None = None
) -> Action[Message]:
    from relay.transport import transfer

    transfer.check_count(len(files))
    ids: list[str] = []
    for file in files:
        ids.append((yield from transfer.upload(file.name, file.read(), file.progress)))
    return (yield from call(write(ids), key))
