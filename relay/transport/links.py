"""A relay's address, and invite links.

`wss://HOST:PORT[/PATH][/pin/SHA256][/join/SECRET]` needs no quoting in a shell. The pin and the
secret are never sent as part of the URL.

A link that carries keys has `/key/SECRET` before `/join/`, and always after `/pin`. A `party`
from before there were keys takes that for part of a pin, which no relay matches, and sends nothing.
"""

from __future__ import annotations

import hashlib
import ipaddress
import logging
import os
import re
import ssl
import sys
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from relay import limits
from relay.errors import Refusal, next_step

_SCHEMES = {"ws": "ws", "http": "ws", "wss": "wss", "https": "wss"}
# A lost link comes out as a refusal. websockets would also print its traceback.
_SILENT = logging.Logger("relay.link", logging.CRITICAL + 1)
_KEY = re.compile(r"(?:/pin)?/key/([0-9a-fA-F]{64})$")
# A secret of our own making ends wherever it is pasted. One that a program chose can have any sign.
_SECRET = r"pty_[0-9a-f]{40}(?![0-9a-z])|[^\s\"'`<>]*[^\s\"'`<>.,/]"
_INVITE = re.compile(rf"((?:wss?|https?)://[^\s\"'`<>()]+?)/join/({_SECRET})", re.I)


class Address(NamedTuple):
    endpoint: str
    host: str
    pin: str

    @property
    def is_local(self) -> bool:
        return is_loopback(self.host)

    @property
    def is_secure(self) -> bool:
        return self.endpoint.startswith("wss:")

    def dial_options(self) -> dict[str, Any]:
        """Arguments for either of websockets' `connect` functions."""
        options: dict[str, Any] = {
            "compression": None,
            "max_size": limits.REPLY,
            "close_timeout": 1,
            "logger": _SILENT,
        }
        if self.is_local or not _may_have_proxy():
            options["proxy"] = None
        if self.pin:
            # `check_peer` takes the place of the chain and the host name.
            options["ssl"] = context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif self.is_secure:
            options["ssl"] = ssl.create_default_context()
        return options

    def check_peer(self, tls: Any) -> None:
        """Call with the connection's SSL object before sending anything secret."""
        if self.pin and not (tls and pin_of(tls.getpeercert(binary_form=True)) == self.pin):
            raise Refusal(
                "certificate_mismatch",
                f"The certificate at {self.endpoint} is not the one pinned in its address, so "
                "nothing was sent. Ask the relay's operator for a new link.",
            )

    def unreachable(self, error: BaseException) -> Refusal:
        from websockets.exceptions import InvalidProxy, InvalidURI
        from websockets.proxy import get_proxy
        from websockets.uri import parse_uri

        if isinstance(error, ssl.SSLCertVerificationError):
            return Refusal(
                "certificate_mismatch",
                f"The certificate at {self.endpoint} is not trusted ({error.verify_message}), so "
                "nothing was sent. Use the whole address that the relay printed, with its /pin/.",
            )
        if isinstance(error, ImportError):  # the one module that websockets loads on demand
            return Refusal(
                "bad_proxy",
                "Your proxy setting is a SOCKS one. Install python-socks beside party-tui, "
                f"set HTTPS_PROXY to an HTTP proxy, or add {self.host} to NO_PROXY.",
            )
        if isinstance(error, InvalidProxy):  # its own text would show the proxy's password
            return Refusal("bad_proxy", f"Cannot use your proxy: {error.msg}. Correct HTTPS_PROXY.")
        advice, step = "Check that it is running there.", None
        if isinstance(error, ssl.SSLError | ConnectionResetError) and self.is_secure:
            advice += " If it is, it may not speak TLS, which wss:// needs from it or its proxy."
            step = next_step("relay_tls")
        dialled_afar = not (self.is_local or isinstance(error, InvalidURI))
        if dialled_afar and get_proxy(parse_uri(self.endpoint)):
            advice += f" A proxy is in use: check HTTPS_PROXY, or add {self.host} to NO_PROXY."
        cause = str(error) or "no answer"
        return Refusal(
            "unreachable", f"Cannot reach the relay at {self.endpoint} ({cause}). {advice}", step
        )


def _may_have_proxy() -> bool:
    """Finding out which takes a slow import. On Linux, only a variable can name one."""
    return sys.platform != "linux" or any(name.lower().endswith("_proxy") for name in os.environ)


def parse(url: str) -> Address:
    """Refuses an address that would carry a token in the clear to another machine."""
    base, _, pin = url.strip().rstrip("/").partition("/pin/")
    try:
        parts = urlsplit(base)
        scheme, host, _ = _SCHEMES[parts.scheme], parts.hostname, parts.port
    except (KeyError, ValueError):
        host = None
    if not host:
        raise Refusal(
            "usage", "That is not a relay's address. It looks like wss://relay.example:7447."
        )
    if scheme == "ws" and (pin or not is_loopback(host)):
        raise Refusal(
            "insecure_url",
            f"ws://{parts.netloc} would send your token in the clear. Use its wss:// address.",
        )
    return Address(f"{scheme}://{parts.netloc}{parts.path}", host, pin.lower())


def invite_link(url: str, secret: str, key_secret: str = "") -> str:
    url = url.rstrip("/")
    if key_secret:
        url += f"{'' if '/pin/' in url else '/pin'}/key/{key_secret}"
    return f"{url}/join/{secret}"


def key_secret(link: str) -> str:
    """What opens the keys that come with an invite. Empty if it carries none."""
    found = _INVITE.search(link)
    key = found and _KEY.search(found[1])
    return key[1] if key else ""


def split_invite(link: str) -> tuple[str, str]:
    """The relay's address and the secret, from a link as people paste it."""
    found = set(_INVITE.findall(link))
    if len(found) > 1:
        raise Refusal("usage", "That is more than one invite link. Give only one.")
    if not found:
        raise Refusal(
            "usage",
            "That is not an invite link, which looks like wss://HOST:PORT/…/join/SECRET. "
            "Copy the whole link.",
        )
    url, secret = found.pop()
    return _KEY.sub("", url), secret


def pin_of(certificate: bytes) -> str:
    return hashlib.sha256(certificate).hexdigest()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
