"""The flags of `party relay`, apart from the server so that --help need not load it."""

from __future__ import annotations

import argparse
import ipaddress
import math
from pathlib import Path

from relay import limits


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="the relay's folder (default: this home's)")
    add(
        "--listen",
        type=host_and_port,
        metavar="HOST:PORT",
        help="default: loopback, on its last port or 7447; port 0 picks one; off loopback, TLS",
    )
    add("--url", help="its public address, which goes into invite links")
    add("--cert", type=Path, metavar="F", help="a PEM chain, instead of its own pinned certificate")
    add("--key", type=Path, metavar="F", help="that certificate's key")
    add("--org", help="the org of its own members, fixed at the first start (default: local)")
    add(
        "--lease",
        type=_positive,
        default=limits.LEASE,
        metavar="S",
        help="seconds that a claim lasts without renewal (default: %(default)s)",
    )
    add(
        "--rate",
        type=_at_least_zero,
        default=limits.WRITES_PER_SECOND,
        metavar="N",
        help="writes a second by a person with their agents, or by a guest org; "
        "0 lifts the limit (default: %(default)s)",
    )
    add(
        "--quota",
        type=_at_least_zero,
        default=limits.STORAGE_QUOTA // limits.MIB,
        metavar="MIB",
        help="room for attachments (default: %(default)s)",
    )
    add(
        "--allow-webhook",
        type=network,
        action="append",
        default=[],
        metavar="NETWORK",
        help="let your org's webhooks reach a private network, such as 10.0.0.0/8; repeatable",
    )
    add("--idle-exit", type=_positive, metavar="S", help="leave after this long with no client")


def host_and_port(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise argparse.ArgumentTypeError("write it as HOST:PORT, such as 0.0.0.0:7447")
    return host.strip("[]"), int(port)


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give a number above 0")


def _at_least_zero(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("give a whole number, 0 or more")
    return int(text)


def network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise argparse.ArgumentTypeError("give an address or a range, such as 10.0.0.0/8") from None
