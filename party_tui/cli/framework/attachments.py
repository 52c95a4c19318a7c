"""Files going up and coming down, with a progress bar."""

from __future__ import annotations

from pathlib import Path

from party_tui.cli.framework import inputs
from party_tui.cli.framework.output import StatusLine
from relay import limits, wording
from relay.protocol.model import Message
from relay.transport import transfer
from relay.transport.blocking import BlockingClient

_BAR = 24


def upload(client: BlockingClient, paths: list[str]) -> list[str]:
    """The ids for a message's `files`."""
    transfer.check_count(len(paths))
    ids = []
    with StatusLine() as line:
        for path in paths:
            name = "stdin.txt" if path == "-" else Path(path).name
            data = inputs.file_bytes(path, limits.ATTACHMENT)
            ids.append(client.run(transfer.upload(name, data, _bar(line, name))))
    return ids


def save(client: BlockingClient, message: Message, folder: Path) -> list[Path]:
    saved = []
    with StatusLine() as line:
        for index, file in enumerate(message.attachments):
            progress = _bar(line, file.name)
            steps = transfer.download(message.channel, message.seq, index, file, progress)
            saved.append(transfer.save(folder, file.name, client.run(steps)))
    return saved


def _bar(line: StatusLine, name: str) -> transfer.Progress:
    def draw(done: int, total: int) -> None:
        share = done / total if total else 1
        line.show(
            f"[{'#' * int(share * _BAR):-<{_BAR}}] {share:.0%} of {wording.size(total)} {name}"
        )

    return draw
