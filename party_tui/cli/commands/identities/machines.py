"""The machines that you have linked, to make and serve your agents."""

from __future__ import annotations

from argparse import Namespace

from party_tui.cli.framework import describe, output
from party_tui.cli.framework.connection import relay_command
from party_tui.cli.framework.output import report
from relay.protocol.machines import ListMachines, Machine
from relay.transport.blocking import BlockingClient


def listing(machines: list[Machine], owner_key: str | None) -> str:
    return output.columns(
        (
            one.name,
            f"#{one.channel}",
            f"linked {describe.when(one.linked)}",
            ", ".join(one.agents) or "no agents",
            one.key != owner_key and f"an old key: party invite --machine {one.name}",
        )
        for one in machines
    )


@relay_command("machines", example="party machines")
def list_(client: BlockingClient, args: Namespace) -> None:
    """List the machines that you have linked, and the agents that each has made."""
    report(
        args,
        client.call(ListMachines()),
        lambda found: listing(found, client.welcome.owner_key),
        "No machine is linked. `party invite --machine NAME` prints a link for one.",
    )
