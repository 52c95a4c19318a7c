"""One HTTP post to an address that a member chose, and what its response means."""

from __future__ import annotations

import socket
import threading
import time
from typing import NamedTuple
from urllib.parse import quote, urljoin

from relay import __version__, limits
from relay.errors import Refusal
from relay.rules import targets
from relay.text import one_line

_DEADLINE = 10
_REDIRECTS = 3
_LONGEST_RETRY_AFTER = limits.HOUR
_HEADERS = {"User-Agent": f"party-tui/{__version__}"}


class Post(NamedTuple):
    url: str
    headers: dict[str, str]
    body: bytes


class Failure(NamedTuple):
    cause: str
    retry_after: float | None = None  # the least wait before another try; None if it is final
    status: int = 0

    @property
    def gone(self) -> bool:
        """Whether the receiver wants no more posts."""
        return self.status == 410


class _Response(NamedTuple):
    status: int
    location: str | None
    retry_after: str | None


def resolve(target: targets.Target, allowed: targets.Allowed) -> list[str]:
    """Its addresses, all of them checked. Connect to these, never to the name again."""
    found = socket.getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)
    addresses = [str(entry[4][0]) for entry in found]
    for address in addresses:
        targets.check_address(address, allowed)
    return addresses


def send(post: Post, allowed: targets.Allowed) -> Failure | None:
    """Blocks. None if the receiver took it."""
    try:
        response = _follow_redirects(post, allowed)
    except Refusal as refusal:
        return Failure(refusal.message)
    except Exception as error:  # sockets, TLS, HTTP and IDNA each have their own
        return Failure(one_line(str(error) or type(error).__name__, 200), retry_after=0)
    status = response.status
    if 200 <= status < 300:
        return None
    if status in (408, 429) or status >= 500:
        return Failure(f"HTTP {status}", _seconds_to_wait(response.retry_after or "0"))
    return Failure(f"HTTP {status}", status=status)


def _follow_redirects(post: Post, allowed: targets.Allowed) -> _Response:
    url = post.url
    for _ in range(_REDIRECTS + 1):
        target = targets.parse(url)
        response = _exchange(target, resolve(target, allowed), post)
        if response.status not in (307, 308) or not response.location:
            return response
        url = urljoin(url, quote(response.location, safe="%/:?&=#[]@!$'()*+,;"))
        if target.secure and not targets.parse(url).secure:
            raise Refusal("bad_webhook", "It redirects from https to http.")
    raise Refusal("bad_webhook", "It redirects too often.")


def _seconds_to_wait(retry_after: str) -> float:
    """The header holds seconds or a date."""
    from email.utils import mktime_tz, parsedate_tz

    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    except (ValueError, OverflowError):
        return 0
    return min(seconds, _LONGEST_RETRY_AFTER) if seconds > 0 else 0


def _exchange(target: targets.Target, addresses: list[str], post: Post) -> _Response:
    import http.client
    import ssl

    raw = _connect(addresses, target.port)
    # A timeout on each read would let a slow drip go on for ever.
    with raw, raw.dup() as handle:
        deadline = threading.Timer(_DEADLINE, handle.shutdown, [socket.SHUT_RDWR])
        deadline.daemon = True
        deadline.start()
        connection = http.client.HTTPConnection(target.host, target.port)
        connection.default_port = 443 if target.secure else 80
        try:
            connection.sock = raw
            if target.secure:
                context = ssl.create_default_context()
                connection.sock = context.wrap_socket(raw, server_hostname=target.host)
            connection.request("POST", target.path, post.body, _HEADERS | post.headers)
            response = connection.getresponse()
            header = response.getheader
            return _Response(response.status, header("Location"), header("Retry-After"))
        finally:
            deadline.cancel()
            connection.close()


def _connect(addresses: list[str], port: int) -> socket.socket:
    for address in addresses[:3][:-1]:
        try:
            return socket.create_connection((address, port), _DEADLINE)
        except OSError:
            continue
    return socket.create_connection((addresses[:3][-1], port), _DEADLINE)
