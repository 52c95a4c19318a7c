"""The page's address, and which requests are really meant for it."""

from __future__ import annotations

import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from relay.errors import Refusal
from relay.transport.links import is_loopback

_KEY_LENGTH = 22  # half of a device's secret, and 128 bits


class Site(NamedTuple):
    """Plain HTTP is only ever on loopback, so no cookie crosses a network in the clear."""

    secure: bool
    host: str
    port: int

    @property
    def netloc(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _default_port(self.secure) else f"{host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{'https' if self.secure else 'http'}://{self.netloc}"

    @property
    def is_local(self) -> bool:
        return is_loopback(self.host)

    @property
    def cookie(self) -> str:
        """Browsers share a host's cookies among its ports, hence the number."""
        return f"{'__Host-' if self.secure else ''}party-{self.port}"

    def as_called(self, host_header: str) -> Site | None:
        """None if the browser meant another site. A tunnel may rename a loopback one."""
        called = _split(f"{'https' if self.secure else 'http'}://{host_header}")
        return called if called == self or (called and called.is_local and self.is_local) else None


def split_secret(secret: str) -> tuple[str, str]:
    """A device's cookie, and the key that it must send too.

    A server on any port of the host is sent the cookie. So the page keeps the secret's other half
    in `localStorage`, which browsers do keep apart by port.
    """
    return secret[:-_KEY_LENGTH], secret[-_KEY_LENGTH:]


def parse(url: str) -> Site:
    if not (site := _split(url.strip().removesuffix("/"))):
        raise Refusal(
            "usage", "The page's address is https://HOST or https://HOST:PORT, with no path."
        )
    if not (site.secure or site.is_local):
        raise Refusal(
            "insecure_url",
            f"{site.url} would send your cookie in the clear. Use an https:// address.",
        )
    return site


def is_this_machine(host: str) -> bool:
    """Blocks on a name lookup."""
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.bind(address)  # only our own addresses can be bound
    except (OSError, UnicodeError):
        return False
    return True


def _split(url: str) -> Site | None:
    try:
        parts = urlsplit(url)
        secure = {"https": True, "http": False}[parts.scheme]
        if parts.hostname and not (parts.path or parts.query or parts.fragment or parts.username):
            host = parts.hostname.encode("idna").decode()
            return Site(secure, host, parts.port or _default_port(secure))
    except (KeyError, ValueError):
        pass
    return None


def _default_port(secure: bool) -> int:
    return 443 if secure else 80
