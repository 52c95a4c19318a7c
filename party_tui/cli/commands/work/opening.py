"""How `party open` finds a session, says what it has read, and hands it to its CLI."""

from __future__ import annotations

import shutil
import signal
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

from party_tui.cli.framework import inputs, output
from relay.actions import turns
from relay.errors import Refusal, next_step
from relay.protocol.chat import Who
from relay.protocol.model import Member, Message
from relay.text import one_line
from relay.transport.blocking import BlockingClient
from runner.identity.home import Home
from runner.serve.state import journal, takeover
from runner.trust.verifier import UNPROVED

_NAMED = 5


class Place(NamedTuple):
    request: Message
    agent: Member
    journal: Path
    yours: bool


def locate(client: BlockingClient, args: Namespace) -> Place:
    request, delivery = client.run(turns.find(args.channel, args.seq, args.to))
    agent = next(
        (one for one in client.call(Who(args.channel)) if one.address == delivery.to), None
    )
    if not agent:
        raise Refusal("not_in_channel", f"{delivery.to} has left #{request.channel}.")
    if client.welcome.job is not None:
        raise Refusal("forbidden", "A turn cannot open a session. That is for a person.")
    if not (delivery.attempts or delivery.seconds):
        why = next_step("why", channel=request.channel, seq=request.seq)
        raise Refusal("no_session", f"{delivery.to} has not begun request {request.seq}.", why)
    folder = journal.folder_of(Home().path, client.welcome.relay, agent.id)
    return Place(request, agent, folder, agent.account == client.welcome.me.account)


def take_over(place: Place, args: Namespace) -> int:
    with takeover.opened(Home().path, place.journal, place.request) as session:
        if not session:
            raise _elsewhere(place, args)
        if not shutil.which(session.argv[0]):
            raise Refusal("cli_missing", f"{session.argv[0]} is not on PATH. Add it, and retry.")
        if session.others and not _agrees(session.others, args):
            return 1
        output.note(
            f"Opening {place.agent.name}'s session in {session.folder}. "
            "Requests in its thread wait until you leave it."
        )
        return _run(session)


def _elsewhere(place: Place, args: Namespace) -> Refusal:
    agent, seq = place.agent, place.request.seq
    if place.journal.is_dir():
        return Refusal(
            "no_session",
            f"{agent.address} has no session for request {seq} on this machine. A command has "
            "none, and otherwise it ran elsewhere or the session is long gone.",
            next_step("log", channel=place.request.channel, seq=seq),
        )
    if not place.yours:
        owner = agent.account.partition(":")[2]
        return Refusal(
            "forbidden",
            f"Only {owner}, who owns {agent.address}, can open its sessions. "
            f"To go on with request {seq}, reply to it.",
        )
    if not agent.runner:
        return Refusal(
            "no_session",
            f"No runner has told where it serves {agent.address}. If one does, open request {seq} "
            "on that machine. A live session or a program has none to open.",
        )
    where = f"the machine where {agent.account.partition(':')[2]} runs it"
    if agent.machine:
        where = one_line(", in ".join(filter(None, (agent.machine, agent.folder))), 300)
    # Without --as: the other machine has identities of its own.
    there = output.command(Namespace(channel=place.request.channel), f"open {seq}")
    return Refusal("elsewhere", f"{agent.address}'s session is on {where}. Run {there} there.")


def _what_it_read(authors: list[str]) -> str:
    """A message is signed for the agents of its time, so a new one cannot check older ones."""
    unchecked = (
        "has read messages in your name that the agent could not check. It cannot tell a forged "
        "one from what you wrote before it was made, or on a machine without your key."
    )
    if not (others := [one for one in authors if not one.endswith(UNPROVED)]):
        return unchecked
    more = f" and {len(others) - _NAMED} more" if len(others) > _NAMED else ""
    read = f"has read text from {one_line(', '.join(others[:_NAMED]), 300)}{more}, or could have."
    return read if others == authors else f"{read} It also {unchecked}"


def _agrees(others: list[str], args: Namespace) -> bool:
    output.note(
        f"Warning: this session {_what_it_read(others)} That may sway it, and from here on it runs "
        "with your own permissions, outside the agent's sandbox. Later turns in the thread will "
        "know whatever it reads or you say there."
    )
    if args.yes:
        return True
    if not inputs.at_terminal():
        raise Refusal("declined", "There is no terminal to ask you on. To open it, add --yes.")
    # The CLI's own screen would hide the warning at once.
    print("Open it? [y/N] ", end="", file=sys.stderr, flush=True)
    return inputs.says_yes()


def _run(session: takeover.TakenOver) -> int:
    # With the lock, the CLI keeps the runner off even if this process is killed.
    cli = subprocess.Popen(session.argv, cwd=session.folder, pass_fds=[session.lock])
    for number in signal.SIGINT, signal.SIGQUIT:  # the terminal sends these to the CLI too
        signal.signal(number, signal.SIG_IGN)
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda received, _: cli.send_signal(received))
    status = cli.wait()
    return status if status >= 0 else 128 - status
