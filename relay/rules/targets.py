"""Where a webhook may point."""

import ipaddress
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from relay.errors import Refusal, next_step

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
# The private networks that a member's webhook may reach. None for a guest, who can be allowed none.
Allowed = Sequence[Network] | None

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")


class Target(NamedTuple):
    secure: bool
    host: str
    port: int
    path: str


def parse(url: str) -> Target:
    try:
        parts = urlsplit(url)
        secure = {"https": True, "http": False}[parts.scheme]
        if parts.hostname and not parts.username and url.isascii() and url.split() == [url]:
            path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            return Target(secure, parts.hostname, parts.port or (443 if secure else 80), path)
    except (KeyError, ValueError):
        pass
    raise Refusal(
        "bad_webhook",
        "A webhook's URL is https://HOST/PATH, in ASCII, with no user name or spaces.",
    )


def check_address(resolved: str, allowed: Allowed) -> None:
    """Refuse what is not a public address, however it is spelled, unless it is `allowed`."""
    address = ipaddress.ip_address(resolved.partition("%")[0])
    if address.version == 6:
        nat64 = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or nat64 or address
    routable = address.version == 4 or address in _GLOBAL_UNICAST
    public = routable and address.is_global and not address.is_multicast
    if public:
        return
    if allowed is None:
        raise Refusal(
            "private_target",
            "The webhook points at a private or loopback address, and the relay's own networks "
            "are closed to guests. Use a public one.",
        )
    if not any(address in network for network in allowed):
        raise Refusal(
            "private_target",
            "The webhook points at a private or loopback address. Use a public one, or have the "
            "relay's operator allow it.",
            next_step("relay_allow_webhook"),
        )
