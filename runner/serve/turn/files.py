"""The attachments that a turn gets as files."""

from pathlib import Path

from relay import limits
from relay.client import Client
from relay.protocol.chat import History
from relay.protocol.events import Job
from relay.protocol.model import Attachment, Message
from relay.transport import transfer
from runner.harness.base import Image

EARLIER_FILES = limits.ATTACHMENT + limits.MIB
MESSAGES_REMEMBERED = 20
IMAGES_SHOWN = 10
LARGEST_IMAGE = 3_750_000  # 5 MB in base64, which every provider takes
SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif"}

Files = dict[int, list[Path]]  # by their message's seq


async def wanted(
    client: Client, job: Job, with_thread: bool, seen: list[int]
) -> dict[int, list[Attachment]]:
    """The request's and the answers', then the latest of the thread's and of those `seen`."""
    owed = {job.request.seq: job.request.attachments}
    owed |= {one.answer_seq: one.attachments for one in job.answers if one.answer_seq}
    earlier = {message.seq: message for message in job.thread if with_thread}
    for seq in set(seen) - {*owed, *earlier}:
        earlier |= {one.seq: one for one in await _message(client, job, seq)}
    room = EARLIER_FILES
    for seq in sorted(earlier.keys() - owed.keys(), reverse=True):
        size = sum(file.size + limits.CHUNK for file in earlier[seq].attachments)
        if size <= room:
            owed[seq], room = earlier[seq].attachments, room - size
    return {seq: files for seq, files in owed.items() if files}


async def fetch(
    client: Client, job: Job, files: dict[int, list[Attachment]], folder: Path
) -> Files:
    """Each message's go to a folder of their own, so a file has one path in every turn."""
    saved: Files = {}
    for seq, attachments in files.items():
        saved[seq] = []
        for index, file in enumerate(attachments):
            data = await client.run(transfer.download(job.request.channel, seq, index, file))
            saved[seq].append(transfer.save(folder / str(seq), file.name, data))
    return saved


def images_among(paths: list[Path]) -> tuple[Image, ...]:
    """By their content: a provider rejects the whole request for a wrong type."""
    images = []
    for path in paths:
        with path.open("rb") as file:
            start = file.read(12)
        kind = next((kind for mark, kind in SIGNATURES.items() if start.startswith(mark)), None)
        kind = "webp" if start[:4] + start[8:] == b"RIFFWEBP" else kind
        if kind and path.stat().st_size <= LARGEST_IMAGE:
            images.append(Image(path, f"image/{kind}"))
    return tuple(images[:IMAGES_SHOWN])


async def _message(client: Client, job: Job, seq: int) -> list[Message]:
    page = await client.call(History(job.request.channel, since=seq - 1, limit=1))
    return [message for message in page.messages if message.seq == seq]
