"""Starting and stopping the relay's process."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import gc
import json
import logging
import os
import signal
import socket
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

from websockets.asyncio.server import serve

from relay import folder, limits, names
from relay.errors import Refusal
from relay.server.core.room import Settings
from relay.server.process import admin, sockets, tls, unix_socket
from relay.server.process.listener import Listener
from relay.server.process.peers import Socket
from relay.store.database import Store, explaining_disk_errors
from relay.text import fold
from relay.transport import links, unix

log = logging.getLogger("relay")

_DEFAULT_PORT = 7447
_ACCEPTED_AT_ONCE = 8
_NEEDS_PROXY = (
    "This relay speaks no TLS, so its links work only if a proxy at %s forwards to %s. "
    "Without a proxy, use --listen 0.0.0.0:PORT."
)


def run(args: argparse.Namespace) -> None:
    """Serve until a signal. `args` come from `relay.options.add_options`."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", stream=sys.stderr)
    # Its errors are strangers' failed handshakes, and its debug lines hold tokens.
    logging.getLogger("websockets").setLevel(logging.CRITICAL)
    sockets.allow_many()
    data = Path(args.data)
    with folder.lock(data), explaining_disk_errors(data / folder.DATABASE):
        store = Store(data / folder.DATABASE)
        with contextlib.closing(store.db), _bind(args, data) as sock:
            _check_org(store, args.org)
            asyncio.run(_serve(args, data, store, sock))


def _check_org(store: Store, wanted: str | None) -> None:
    name = names.checked(wanted or "local", "org", exists=bool(store.settings()))
    admin.name_relay(store, name, time.time())
    org = store.settings()["org"]
    if wanted and fold(wanted) != fold(org):
        raise Refusal(
            "usage",
            f"This relay's org is {org}, which is part of every member's address. "
            "Leave out --org, or use another --data folder.",
        )


def _bind(args: argparse.Namespace, data: Path) -> socket.socket:
    if args.listen:
        host, ports = args.listen[0], [args.listen[1]]
    else:
        # The port that it had before, so that links and other homes keep working.
        last = folder.last_addresses(data)
        usual = 0 if args.idle_exit else _DEFAULT_PORT
        host, ports = "127.0.0.1", [last.port if last else usual, 0]
    return sockets.bind(host, ports)


def _addresses(
    args: argparse.Namespace, sock: socket.socket, certificate: tls.Certificate | None
) -> folder.Addresses:
    bound, port = sock.getsockname()[:2]
    scheme, pin = ("wss", f"/pin/{certificate.pin}") if certificate else ("ws", "")
    everywhere = {"0.0.0.0": "127.0.0.1", "::": "::1"}
    host = args.listen[0] if args.listen else bound
    public = sockets.outward_address() if bound in everywhere else host
    url = links.parse(args.url).endpoint if args.url else f"{scheme}://{_netloc(public, port)}"
    if certificate and url.startswith("ws:"):
        raise Refusal("usage", "This relay speaks TLS, so its --url starts with wss://.")
    if not certificate and _is_tls_at(url, bound, port):
        raise Refusal(
            "usage",
            f"On loopback this relay speaks no TLS, so nobody could join at {url}. Leave out "
            "--url, add --cert and --key, or give the address of a proxy in front of it.",
        )
    # A certificate from an authority is renewed, so only its name is trusted, never its bytes.
    url += "" if args.cert else pin
    local_url = f"{scheme}://{_netloc(everywhere.get(bound, bound), port)}{pin}"
    return folder.Addresses(url, local_url, port, os.getpid())


def _is_tls_at(url: str, bound: str, port: int) -> bool:
    parts = urlsplit(url)
    is_here = parts.hostname in (bound, "localhost") and (parts.port or 443) == port
    return parts.scheme == "wss" and is_here


def _netloc(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def _serve(args: argparse.Namespace, data: Path, store: Store, sock: socket.socket) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        loop.add_signal_handler(number, stop.set)
    certificate = tls.choose(args.cert, args.key, data / folder.CERTIFICATE, sock.getsockname()[0])
    addresses = _addresses(args, sock, certificate)
    printed = {"url": addresses.url}
    if not store.value("any_human"):
        secret = admin.admin_secret(store, time.time())
        printed["invite"] = links.invite_link(addresses.url, secret)
    settings = Settings(
        addresses.url, args.lease, args.rate, args.quota * limits.MIB, args.allow_webhook
    )
    listener = Listener(store, settings)
    if args.idle_exit:
        _leave_when_idle(listener, args.idle_exit, stop)
    heartbeat = min(unix.HEARTBEAT, args.lease / 3)
    lines = unix_socket.serve(
        data / folder.SOCKET, lambda peer: listener.attend_lines(peer, heartbeat)
    )
    websockets = serve(
        listener.attend,
        sock=sock,
        ssl=certificate.context if certificate else None,
        backlog=_ACCEPTED_AT_ONCE,
        process_request=listener.answer_http,
        origins=[None],
        compression=None,
        server_header=None,
        max_size=limits.FRAME_BEFORE_SIGN_IN,
        max_queue=4,
        open_timeout=limits.SIGN_IN,
        ping_interval=heartbeat,
        create_connection=Socket,
        close_timeout=1,
    )
    async with websockets, lines:
        # asyncio uses one number for both. A storm should wait in the kernel, not stall the room.
        sock.listen(socket.SOMAXCONN)
        with folder.announce(data, addresses):
            gc.freeze()
            bound = f"{'wss' if certificate else 'ws'}://{_netloc(*sock.getsockname()[:2])}"
            log.info(
                "listening on %s, published as %s, with data in %s", bound, addresses.url, data
            )
            if not certificate and addresses.url.startswith("wss:"):
                log.warning(_NEEDS_PROXY, addresses.url, bound)
            print(json.dumps(printed), flush=True)
            if certificate and args.cert:
                renewals = loop.create_task(_follow_renewals(args, sock, certificate))
                await stop.wait()
                renewals.cancel()
            else:
                await stop.wait()
    listener.close()
    log.info("stopped")


async def _follow_renewals(
    args: argparse.Namespace, sock: socket.socket, certificate: tls.Certificate
) -> None:
    def update_local_pin() -> None:
        try:
            folder.write_addresses(Path(args.data), _addresses(args, sock, certificate))
        except OSError as error:
            log.error("cannot tell this machine's clients of the new certificate: %s", error)

    await certificate.watch(update_local_pin)


def _leave_when_idle(listener: Listener, seconds: float, stop: asyncio.Event) -> None:
    loop = asyncio.get_running_loop()
    timer = loop.call_later(seconds, stop.set)

    def restart_timer() -> None:
        nonlocal timer
        timer.cancel()
        if not listener.connections:
            timer = loop.call_later(seconds, stop.set)

    listener.on_count_change = restart_timer
