"""The identities stored in this home."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import msgspec

from party_tui.cli.framework import inputs, output
from party_tui.cli.framework.connection import connected
from party_tui.cli.framework.output import report
from party_tui.cli.framework.table import AS, JSON, arg, command
from relay import names
from relay.errors import Refusal
from relay.protocol.channels import CreateChannel, ListChannels
from relay.protocol.chat import History
from relay.protocol.members import Rename
from relay.transport import links
from runner.identity import enrolment
from runner.identity.home import LOCAL, Home, Identity, Login
from runner.job import in_job, refuse_in_job

_STORED = arg("name", metavar="NAME", help="as `party whoami` shows it, or just its name")
_NEW_KEY = (
    "This home has made a new owner key. Steps and changes that were encrypted under the old one "
    "cannot be read here. `party key list` shows which machines to link again."
)
_TAKEN_UNASKED = (
    "This link carried a key, and with no terminal you were not asked whether you made it. Whoever "
    "did can run anything through the agents that you serve with it. If it was someone else, run "
    "`party forget {}`."
)


def as_object(home: Home, identity: Identity) -> dict[str, Any]:
    fields = msgspec.structs.asdict(identity)
    del fields["slot"]
    return fields | {"address": identity.address, "default": identity == home.default()}


@command(
    "init",
    arg("--server", metavar="URL", help="the relay's address, as it printed it"),
    arg("--token", metavar="-", help="a token for that relay; - reads standard input"),
    arg("-c", "--channel", metavar="CH", default="", help="this identity's default channel"),
    arg("--name", help="your name on a new local relay (default: your login)"),
    JSON,
    example="party init\nparty init --server wss://relay.example:7447 --token - < token.txt",
)
def init(args: Namespace) -> None:
    """Set up a room on this machine, or sign in to another with a token.

    The local relay starts on demand and leaves when idle. Running this again
    changes nothing, or gives the same member a new address, token or channel.
    """
    refuse_in_job("store an identity")
    if bool(args.server) != bool(args.token):
        raise Refusal(
            "usage",
            "--server and --token go together. With an invite, use `party join`; "
            "if your relay has a new address, `party move URL`.",
        )
    home = Home()
    identity = _store_token(home, args) if args.server else _set_up_local(home, args)
    hint = "Open it with `party-tui`, or add an agent with `party serve --runner claude`."
    _welcome(args, home, identity, hint)


def _store_token(home: Home, args: Namespace) -> Identity:
    url, token = args.server.strip().rstrip("/"), inputs.secret(args.token)
    if "/join/" in url:
        raise Refusal("usage", "That is an invite link. Redeem it with `party join LINK`.")
    with Login(url, token).connect() as client:
        channel = args.channel and client.call(History(args.channel, limit=1)).channel
        url = enrolment.stored_url(home, url)
        return enrolment.keep(home, url, token, client.welcome, channel, moved=True)


def _set_up_local(home: Home, args: Namespace) -> Identity:
    identity = enrolment.set_up_local(home, args.name)
    if not args.channel:
        return identity
    with home.login(identity).connect() as client:
        mine = {names.channel_key(one.name): one for one in client.call(ListChannels())}
        channel = mine.get(names.channel_key(args.channel))
        channel = channel or client.call(CreateChannel(args.channel))
    return home.update(identity, channel=channel.name)


@command(
    "join",
    arg("link", metavar="LINK", help="an invite link; - reads standard input"),
    arg("--name", help="what to be called (default: your login)"),
    JSON,
    example="party join wss://relay.example:7447/join/pty_0123 --name sam",
)
def join(args: Namespace) -> None:
    """Join a room from this machine, with an invite link.

    A link for your own machine or agent carries a key, and takes no --name. At
    a terminal you are asked whether you made it yourself. A script is only warned.
    """
    home, link = Home(), inputs.secret(args.link)
    before = home.identities()
    identity = enrolment.join(
        home, link, args.name, lambda: output.note(_NEW_KEY), is_own=_is_own_link
    )
    if links.key_secret(link) and not inputs.at_terminal():
        output.note(_TAKEN_UNASKED.format(home.shortest_name(identity)))
    was_here = any(one.key == identity.key for one in before)
    _welcome(args, home, identity, _after_joining(home, identity, link, was_here=was_here))


def _is_own_link() -> bool:
    if not inputs.at_terminal():
        return True
    output.note(f"{enrolment.KEYED_LINK}\nDid you make it? [y/N]")
    return inputs.says_yes()


def _after_joining(home: Home, identity: Identity, link: str, *, was_here: bool) -> str:
    if was_here and links.key_secret(link):
        return "This home has a new key, so restart its runners, sessions and screens."
    if identity.kind == "machine":
        return "In each folder, `party serve --runner …` now makes and serves another agent."
    if identity.kind == "agent":
        return "Serve it with `party serve --runner …`."
    if was_here:
        return "You were a member already. `party channel list` shows your channels."
    hint = "Open the room with `party-tui`."
    if links.key_secret(link) or not home.keys(identity).colleagues:
        return hint
    return (
        f"This relay says that your own organization ({identity.org}) runs it, so your colleagues, "
        f"and its operator, may ask your agents for read-only work. {hint}"
    )


def _welcome(args: Namespace, home: Home, identity: Identity, hint: str) -> None:
    report(args, as_object(home, identity), lambda _: f"Signed in as {_where(identity)}.")
    if not args.json:
        if identity != home.default():
            switch = f"party use {home.shortest_name(identity)}"
            hint = f"This home has another default identity. Switch with `{switch}`."
        output.note(hint)


def _where(identity: Identity) -> str:
    return f"{identity.address} {_place(identity)}"


def _place(identity: Identity) -> str:
    return "on the local relay" if identity.url == LOCAL else f"on {identity.place}"


@command("whoami", AS, JSON, example="party whoami")
def whoami(args: Namespace) -> None:
    """List this home's identities. The first, marked *, is who party acts as."""
    if in_job():
        with connected(args) as client:
            job = client.welcome
            report(args, job.me, lambda me: f"{me.address}, on request {job.job} in #{job.channel}")
        return
    home = Home()
    stored, acting = home.identities(), None
    try:
        acting = home.choose(args.as_name)
    except Refusal as refusal:
        if args.as_name or not stored:
            raise
        output.advise(args, refusal.message, refusal.next)
    listed = [one for one in stored if one == acting]
    listed += [] if args.as_name else [one for one in stored if one != acting]
    rows = [
        (
            one == acting and "*",
            home.shortest_name(one),
            one.kind,
            _place(one),
            one.channel and f"#{one.channel}",
        )
        for one in listed
    ]
    report(args, [as_object(home, one) for one in listed], lambda _: output.columns(rows))


@command(
    "use",
    _STORED,
    arg("-c", "--channel", metavar="CH", help="also make this its default channel"),
    JSON,
    example="party use ann@acme -c outage",
)
def use(args: Namespace) -> None:
    """Make an identity the default one."""
    home = Home()
    identity = home.choose(args.name)
    if args.channel:
        with home.login(identity).connect() as client:
            channel = client.call(History(args.channel, limit=1)).channel
        identity = home.update(identity, channel=channel)
    home.use(identity)
    report(args, as_object(home, identity), lambda _: f"You are {_where(identity)}.")


@command(
    "rename",
    arg("name", metavar="NAME", help="the new name"),
    arg("--agent", metavar="NAME", default="", help="rename this agent of yours, not yourself"),
    AS,
    JSON,
    example="party rename ann\nparty rename reviewer --agent claude",
)
def rename(args: Namespace) -> None:
    """Give the same member a new name. Its work, grants and history stay its own."""
    home = Home()
    renamer = home.choose(args.as_name)
    with home.login(renamer).connect() as client:
        member = client.call(Rename(args.name, args.agent))
    for one in home.beside(renamer):
        if one.member == member.id:
            home.follow_rename(one, member.name)
    report(args, member, "Renamed to {0.address}.")


@command("forget", _STORED, JSON, example="party forget ann@globex")
def forget(args: Namespace) -> None:
    """Drop an identity and its token from this home. The member stays on its relay."""
    home = Home()
    identity = home.choose(args.name)
    if not home.forget(identity):
        output.note(
            "The keyring did not answer, and may still hold the token. Unlock it, and delete "
            f"any entry {identity.slot} of party-tui."
        )
    report(args, None, lambda _: f"Forgot {_where(identity)}.")


@command(
    "move",
    arg("url", metavar="URL", help="the relay's new address, as it printed it"),
    AS,
    JSON,
    example="party move wss://relay.example:7447",
)
def move(args: Namespace) -> None:
    """Follow your relay to a new address, with all of this home's identities on it.

    Your token is sent there, so take the address only from the relay's operator.
    """
    home, url = Home(), inputs.secret(args.url).rstrip("/")
    url = links.split_invite(url)[0] if "/join/" in url else url
    moved = enrolment.follow_move(home, home.choose(args.as_name), url)
    names = ", ".join(one.address for one in moved)
    report(args, [as_object(home, one) for one in moved], lambda _: f"Moved {names} to {url}.")
