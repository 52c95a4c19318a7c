"""A server's listening socket, for the relay and for the web page."""

from __future__ import annotations

import contextlib
import fcntl
import os
import resource
import socket
from pathlib import Path

from relay.errors import Refusal

_SIOCGIFADDR = 0x8915


def bind(host: str, ports: list[int]) -> socket.socket:
    """On the first of the ports that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in ports:
        try:
            sock = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        else:
            # asyncio sets this only on sockets that it made. Without it a push can wait 40 ms.
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return sock
    raise Refusal("cannot_listen", f"Cannot listen on {host}:{port}: {cause}. Change --listen.")


def allow_many() -> None:
    """Raise the limit on open files as far as it goes."""
    with contextlib.suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def outward_address() -> str:
    """The address of the interface with the default route, where Linux tells it."""
    with contextlib.suppress(OSError), socket.socket() as handle:
        for route in Path("/proc/net/route").read_text().splitlines():
            interface, destination = route.split()[:2]
            if destination == "00000000":
                request = interface.encode().ljust(40, b"\0")
                return socket.inet_ntoa(fcntl.ioctl(handle, _SIOCGIFADDR, request)[20:24])
    return socket.gethostname()
