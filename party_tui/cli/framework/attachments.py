"""Files going up and coming down, with a progress bar."""

from __future__ import annotations

from argparse import Namespace
from functools import partial
from pathlib import Path

from party_tui.cli.framework import inputs, output
from party_tui.cli.framework.output import StatusLine
from relay import limits, wording
from relay.actions.sending import File
from relay.protocol.model import Message
from relay.transport import transfer
from relay.transport.blocking import BlockingClient

_BAR = 24


def to_send(paths: list[str], line: StatusLine) -> list[File]:
    names = ("stdin.txt" if path == "-" else Path(path).name for path in paths)
    return [
        File(name, partial(inputs.file_bytes, path, limits.ATTACHMENT), _bar(line, name))
        for name, path in zip(names, paths, strict=True)
    ]


def diff(args: Namespace) -> list[File]:
    """What `--diff` asks for."""
    if args.diff is None:
        return []
    from runner.changes import exchange

    work, left_out = exchange.uncommitted(Path.cwd(), args.diff or None)
    for remark in left_out:
        output.advise(args, remark)
    return [work]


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
