"""Running a relay, and the tasks of whoever has its data folder."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path

from party_tui.cli.framework.output import advise, note, report
from party_tui.cli.framework.table import JSON, arg, command
from relay.errors import Refusal
from runner.identity import local_relay
from runner.identity.home import Home
from runner.job import refuse_in_job

_DATA = arg("--data", metavar="DIR", type=Path, help="its data folder (default: this home's)")


def _relay_options(parser: ArgumentParser) -> None:
    from relay.options import add_options

    add_options(parser)


def _data(args: Namespace) -> Path:
    if args.data:
        return Path(args.data).absolute()
    refuse_in_job("operate this home's relay")
    return Home().relay_folder


def _is_own(data: Path) -> bool:
    return data.resolve() == Home().relay_folder.resolve()


@command(
    "relay",
    _relay_options,
    JSON,
    example="party relay --listen 0.0.0.0:7447 --url wss://relay.example:7447 --org acme",
)
def relay(args: Namespace) -> None:
    """Run a relay, by default on this home's data.

    Once listening it prints one JSON object: `url` and, until a first human
    has joined, `invite`, which makes them admin. Off loopback it speaks TLS.
    It takes the place of a local relay that was started on demand.
    """
    from relay.server.process.main import run

    args.data = _data(args)
    with (_is_own(args.data) and local_relay.take_over(Home().relay_folder)) or nullcontext():
        run(args)


@command("relay invite", _DATA, JSON, example="party relay invite --data /var/lib/party-relay")
def invite(args: Namespace) -> None:
    """Print a link that makes an admin.

    To recover a lost admin, join with it under that human's name.
    """
    from party_tui.cli.commands.identities.invites import print_link
    from relay.server.process import admin

    data = _data(args)
    print_link(args, admin.invite(data), {})


@command(
    "relay backup",
    arg("file", metavar="FILE", type=Path, help="the file to make; it holds the relay's key"),
    _DATA,
    JSON,
    example="party relay backup ~/relay.backup",
)
def backup(args: Namespace) -> None:
    """Copy a relay, live or not, to one file: messages, attachments and certificate."""
    from relay.server.process import admin
    from runner import repository
    from runner.harness.sandbox.secrets import is_secret

    file = Path(os.path.realpath(args.file))
    in_repository = bool(repository.top_of(file.parent))
    served = (Path(os.path.expanduser(one)).resolve() for one in admin.agents_folders(_data(args)))
    if (in_repository or any(map(file.is_relative_to, served))) and not is_secret(file.name):
        raise Refusal(
            "usage",
            f"{args.file} is in a repository or an agent's folder, where other people's requests "
            "could read every channel's messages from it. Choose another folder, or a name that "
            "starts with relay.backup, which is hidden from them.",
        )
    admin.backup(_data(args), args.file)
    report(args, None, "Backed up to {file}.")
    if in_repository:
        note("It holds every channel's messages, and is inside a repository. Do not commit it.")


@command(
    "relay restore",
    arg("file", metavar="FILE", type=Path, help="a backup"),
    _DATA,
    JSON,
    example="party relay restore ~/relay.backup --data restored",
)
def restore(args: Namespace) -> None:
    """Restore a backup into a data folder that holds no relay."""
    from relay.server.process import admin

    data = _data(args)
    try:
        admin.restore(data, args.file)
    except Refusal as refusal:
        if refusal.code != "data_in_use" or not _is_own(data):
            raise
        raise Refusal(
            refusal.code,
            f"A relay is using {data}. Quit party-tui and any runners, which would start it "
            "again, then run `party relay stop`.",
        ) from None
    report(args, None, lambda _: f"Restored into {data}.")
    advise(
        args,
        "Repeat any revocation, removal or redaction that you made after that backup: until then, "
        "whoever you removed is back. Unused invites have ended.",
    )


@command("relay stop", _DATA, JSON, example="party relay stop")
def stop(args: Namespace) -> None:
    """Stop the relay that serves the data folder, and wait until it has."""
    from relay.server.process import admin

    admin.stop(_data(args))
    report(args, None, "The relay is stopped.")
