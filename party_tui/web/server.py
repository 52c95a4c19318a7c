"""Starting and stopping `party web`."""

from __future__ import annotations

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from party_tui import served_page
from party_tui.web.access import site
from party_tui.web.access.accounts import Accounts
from party_tui.web.access.site import Site
from party_tui.web.hub import Hub
from party_tui.web.routes import Routes
from relay.errors import Refusal
from relay.rules.targets import Network
from relay.server.process import sockets, tls

log = logging.getLogger("web")

_USUAL_PORT = 7448
_CHECK_SECONDS = 1


class Settings(NamedTuple):
    listen: tuple[str, int] | None
    url: str | None
    cert: Path | None
    key: Path | None
    push_networks: Sequence[Network]
    is_demo: bool


def run(accounts: Accounts, settings: Settings, on_listening: Callable[[Site], object]) -> None:
    """Serve until a signal."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", stream=sys.stderr)
    logging.getLogger("websockets").setLevel(logging.CRITICAL)
    sockets.allow_many()
    named = site.parse(settings.url) if settings.url else None
    host, port = settings.listen or ("127.0.0.1", 0 if settings.is_demo else _USUAL_PORT)
    with served_page.claim(accounts.home) as claim, sockets.bind(host, [port]) as sock:
        own = accounts.folder / "certificate.pem"
        certificate = tls.choose(settings.cert, settings.key, own, sock.getsockname()[0])
        if host in ("0.0.0.0", "::"):
            host = sockets.outward_address()
        address = named or Site(bool(certificate), host.lower(), sock.getsockname()[1])
        if certificate and not address.secure:
            raise Refusal("usage", "This server speaks TLS, so its --url starts with https://.")
        hub = Hub(accounts, address, settings.push_networks, is_demo=settings.is_demo)

        def listening() -> None:
            claim.write(address.url.encode())
            claim.flush()
            on_listening(address)

        asyncio.run(_serve(hub, sock, certificate, listening))


async def _serve(
    hub: Hub, sock: socket.socket, certificate: tls.Certificate | None, ready: Callable[[], object]
) -> None:
    stop = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    runner = web.AppRunner(Routes(hub).application(), access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    hub.notice_changes()
    chores = [asyncio.create_task(_follow_files(hub))]
    if certificate:
        chores.append(asyncio.create_task(certificate.watch()))
    try:
        await web.SockSite(
            runner, sock, ssl_context=certificate.context if certificate else None
        ).start()
        ready()
        gc.freeze()
        await stop.wait()
    finally:
        for chore in chores:
            chore.cancel()
        await runner.cleanup()
        await hub.close()


async def _follow_files(hub: Hub) -> None:
    """A device that a command signed out gets nothing more even before this closes its tabs."""
    said = ""
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        try:
            hub.notice_changes()
        except Refusal as refusal:
            if refusal.message != said:
                log.error("%s", said := refusal.message)
