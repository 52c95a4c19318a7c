"""Serving the web page, and the browsers that are paired with it."""

from __future__ import annotations

import os
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from party_tui import served_page
from party_tui.cli.framework import inputs, output
from party_tui.cli.framework.table import AS, JSON, arg, command, flag
from relay import names, wording
from relay.errors import Refusal
from relay.text import fold, one_line
from runner.identity.home import Home, Identity
from runner.job import refuse_in_job

if TYPE_CHECKING:
    from party_tui.web.access.accounts import Accounts, Offer
    from party_tui.web.access.devices import Account, Device
    from party_tui.web.access.site import Site

_LOCAL = "Only this machine can open it. For a phone on your Wi-Fi, use --listen 0.0.0.0:7448."
_BLACK_ON_WHITE = "\x1b[38;5;16;48;5;231m{}\x1b[0m"


def _server_options(parser: ArgumentParser) -> None:
    from relay.options import host_and_port, network

    add = parser.add_argument
    add(
        "--listen",
        type=host_and_port,
        metavar="HOST:PORT",
        help="default: 127.0.0.1:7448; port 0 picks one; off loopback, TLS",
    )
    add("--url", help="the https:// address that browsers use, as behind Caddy or Tailscale")
    add("--cert", type=Path, metavar="F", help="a PEM chain; a renewed one is used at once")
    add("--key", type=Path, metavar="F", help="that certificate's key")
    add(
        "--allow-push",
        type=network,
        action="append",
        default=[],
        metavar="NETWORK",
        help="let your org's pushes reach a private network, such as 10.0.0.0/8; repeatable",
    )


def _accounts(home: Home | None = None) -> Accounts:
    from party_tui.web.access.accounts import Accounts

    refuse_in_job("use the web page")
    return Accounts(home or Home())


def _account(identity: Identity) -> Account:
    from party_tui.web.access.devices import Account

    if identity.kind != "human":
        raise Refusal("usage", f"The page is for people, and {identity.name} is an agent.")
    return Account(identity.slot)


@command(
    "web",
    _server_options,
    flag("--demo", "show a room of scripted agents; it needs no model and keeps nothing"),
    flag("--no-pair", "print no link, as for a service whose output is logged"),
    AS,
    JSON,
    example="party web\nparty web --url https://party.example.com\nparty web --demo",
)
def web(args: Namespace) -> None:
    """Serve the room to browsers and phones.

    Once listening it prints one JSON object: `url`, and `pair`, a one-time link
    that signs a browser in as you. On a terminal it is also a QR code. This
    process holds your owner key, so run it on a machine of your own.
    """
    from party_tui.web import server
    from runner.lifeline import hang_up_with_the_screen

    hang_up_with_the_screen()
    with ExitStack() as stack:
        accounts = _accounts()
        if args.demo:
            from party_tui.demo.stage import Stage

            os.environ["PARTY_KEYRING"] = "off"
            stage = stack.enter_context(Stage())
            accounts, identity = _accounts(stage.home), stage.viewer
        else:
            if not accounts.home.identities():
                from runner.identity.enrolment import set_up_local

                set_up_local(accounts.home)
            identity = accounts.home.choose(args.as_name)
        account = _account(identity)
        accounts.login(account)  # a locked keyring is told of now, and not to a phone

        def listening(site: Site) -> None:
            offer = None if args.no_pair else accounts.offer(site.url, account)
            fields = {} if not offer else _fields(offer) if args.json else {"pair": offer.link}
            output.emit({"url": site.url, **fields})
            if offer and not args.json:
                _explain(offer)
            sys.stdout.flush()

        options = args.listen, args.url, args.cert, args.key, args.allow_push, args.demo
        server.run(accounts, server.Settings(*options), listening)


@command(
    "web pair",
    flag("--watch", "for a screen that only watches: it sends and answers nothing"),
    arg("--invite", metavar="LINK", help="for someone who joins by that invite; - reads it"),
    arg("--for", dest="person", metavar="NAME", help="for someone who has joined through the page"),
    AS,
    JSON,
    example='party web pair\nparty web pair --watch\nparty web pair --invite "$(party invite)"',
)
def pair(args: Namespace) -> None:
    """Print a one-time link that signs a browser in.

    Yours lasts 10 minutes, and one for an invite a day. Its end can also be
    typed into the page as a code.
    """
    accounts = _accounts()
    identity = accounts.home.choose(args.as_name)
    account = _account(identity)
    if args.invite and (args.watch or args.person):
        raise Refusal("usage", "--invite makes a new member. Leave out --watch and --for.")
    if not (url := served_page.url(accounts.home)):
        raise Refusal("not_running", "The page is not being served. Start `party web` first.")
    if args.invite:
        offer = accounts.offer_invite(url, inputs.secret(args.invite))
    else:
        account = _joined_as(accounts, args.person) if args.person else account
        offer = accounts.offer(url, account, watch=args.watch)
    output.report(args, {"url": url, **_fields(offer)}, "{0[pair]}")
    if not args.json:
        _explain(offer)


def _joined_as(accounts: Accounts, name: str) -> Account:
    joined, wanted = accounts.joined(), fold(name).removeprefix("@")
    found = [key for key, one in joined.items() if wanted in (fold(one.name), fold(one.address))]
    if len({joined[each].address for each in found}) > 1:
        raise Refusal("usage", f"Several people are called {one_line(name)}. Say NAME@ORG.")
    if not found:
        near = names.suggestion(name, (one.name for one in joined.values()))
        raise Refusal("not_found", f"Nobody called {one_line(name)} joined through the page.{near}")
    return max(found, key=lambda each: joined[each].member)  # an earlier namesake was removed


def _fields(offer: Offer) -> dict[str, Any]:
    return {
        "pair": offer.link,
        "code": offer.code,
        "expires": wording.timestamp(offer.terms.expires),
        "reach": _LOCAL if offer.is_local else None,
        "warning": offer.terms.warning or None,
    }


def _explain(offer: Offer) -> None:
    from party_tui.markup import qr

    sys.stdout.flush()
    if sys.stderr.isatty():
        print(*map(_BLACK_ON_WHITE.format, qr.lines(offer.link)), sep="\n", file=sys.stderr)
    until = wording.clock(wording.timestamp(offer.terms.expires), time.time())
    output.note(f"Open {offer.link}, or type the code {offer.code}. It works once, until {until}.")
    if offer.is_local:
        output.note(_LOCAL)
    if offer.terms.warning:
        output.note(offer.terms.warning)


def _described(device: Device) -> dict[str, Any]:
    return {
        "id": device.id,
        "member": device.member,
        "label": device.label,
        "watch": device.watch,
        "push": bool(device.push),
        "paired": wording.timestamp(device.paired),
        "paired_by": device.paired_by or None,
        "seen": wording.timestamp(device.seen),
    }


def _listing(devices: list[dict[str, Any]]) -> str:
    return output.columns(
        (
            *(one["id"], one["member"], one["label"]),
            f"seen {wording.clock(one['seen'], time.time())}",
            "only watches" if one["watch"] else one["push"] and "gets notifications",
            one["paired_by"] and f"paired by {one['paired_by']}",
        )
        for one in devices
    )


@command("web devices", AS, JSON, example="party web devices")
def devices(args: Namespace) -> None:
    """List the paired browsers, also those of people who joined through the page."""
    accounts = _accounts()
    paired = accounts.devices.all()
    now = {account: accounts.address_now(account) for account in {one.account for one in paired}}
    found = [_described(one) | {"member": now[one.account]} for one in paired if now[one.account]]
    output.report(args, found, _listing, empty="No browser is paired. `party web` prints a link.")


@command(
    "web forget",
    arg("id", metavar="ID", help="from `party web devices`"),
    AS,
    JSON,
    example="party web forget 3fa9c012",
)
def forget(args: Namespace) -> None:
    """Sign a browser out, at once."""
    paired = _accounts().devices
    before = paired.all()
    device = paired.forget(args.id)
    output.report(args, _described(device), "Signed out {0[label]}, of {0[member]}.")
    others = ", ".join(one.id for one in before if one.paired_by == device.id)
    if others and not args.json:
        output.note(f"It had paired {others}. If it was lost, forget any that you do not know.")
