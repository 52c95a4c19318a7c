"""A channel's charter, and the roles in its division table."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path

from party_tui.cli.framework import describe, inputs, output
from party_tui.cli.framework.connection import connected, operation
from party_tui.cli.framework.output import report
from party_tui.cli.framework.table import AS, CHANNEL, JSON, arg, command
from party_tui.editor import run_editor
from relay import limits
from relay.errors import Refusal
from relay.protocol.channels import GetCharter, SetCharter, SetRole, SyncCharter
from runner import files
from runner.identity.home import Home

_SAVED = "The charter of #{0.channel} is at revision {0.revision}."
# Above the relay's limit, which counts neither CRLF nor the drawn table.
_FILE_LIMIT = limits.BODY * 2

for name in ("charter", "charter show"):
    operation(
        name,
        GetCharter,
        "Print the channel's charter, with its division table.",
        CHANNEL,
        example=f"party {name} > charter.md",
        show=lambda charter: charter.body.removesuffix("\n"),
    )


@command(
    "charter set",
    arg("file", metavar="FILE", help="Markdown; - reads standard input"),
    arg("--revision", metavar="N", type=inputs.count, help="refuse if it has changed since N"),
    CHANNEL,
    AS,
    JSON,
    example="party charter set charter.md --revision 3",
)
def set_charter(args: Namespace) -> None:
    """Replace the charter with a file."""
    body = inputs.file_text(args.file, _FILE_LIMIT)
    try:
        _save(args, body, args.revision)
    except Refusal as refusal:
        if args.file != "-" or not body:
            raise
        raise _kept(refusal, _draft(body), args) from None


@command("charter edit", CHANNEL, AS, JSON, example="EDITOR=nano party charter edit")
def edit(args: Namespace) -> None:
    """Edit the charter in $VISUAL or $EDITOR.

    If it cannot be saved, as when someone else has changed it meanwhile, your
    text is kept in a file.
    """
    with connected(args) as client:
        charter = client.call(GetCharter(args.channel))
    draft = _draft(charter.body)
    try:
        run_editor(draft)
        body = inputs.file_text(str(draft), _FILE_LIMIT)
        if body == charter.body:
            report(args, charter, "Nothing was changed.")
        else:
            _save(args, body, charter.revision)
    except Refusal as refusal:
        raise _kept(refusal, draft, args) from None
    draft.unlink()


def _save(args: Namespace, body: str, revision: int | None) -> None:
    if not body:
        # As a failed export or a crashed editor leaves it. The relay keeps no older text.
        raise Refusal(
            "empty",
            "The text is empty, so the charter was left as it is. "
            "To clear it, run `echo | party charter set -`.",
        )
    with connected(args) as client:
        if revision is None:
            revision = client.call(GetCharter(args.channel)).revision
        report(args, client.call(SetCharter(args.channel, body, revision)), _SAVED)


def _draft(body: str) -> Path:
    path = Home().path / "drafts" / f"charter-{os.urandom(3).hex()}.md"
    files.replace(path, body.encode())
    return path


def _kept(refusal: Refusal, draft: Path, args: Namespace) -> Refusal:
    again = output.command(args, "charter set FILE")
    return Refusal(
        refusal.code,
        f"{refusal.message} Your text is kept in {draft}; {again} saves it.",
        refusal.next,
    )


operation(
    "charter sync",
    SyncCharter,
    "Add the division table to a charter that has none.",
    CHANNEL,
    example="party charter sync",
    show=_SAVED,
)
operation(
    "role",
    SetRole,
    "Set a member's row of the division table.",
    arg("name", metavar="NAME", help="you, your agent or, for a moderator, anyone"),
    inputs.text("role", "what they are for"),
    CHANNEL,
    example="party role backend 'Owns the API and the database'",
    show=lambda member: f"{member.address}: {describe.indented(member.role) or 'no role'}",
)
