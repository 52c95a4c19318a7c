"""What a Statuspage says of the service that a coding CLI depends on."""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote, urldefrag, urlsplit

import msgspec

from relay import limits
from relay.errors import Refusal
from relay.text import fold

_SUMMARY = "/api/v2/summary.json"


class _Overall(msgspec.Struct):
    indicator: str
    description: str = ""


class _Component(msgspec.Struct):
    name: str
    status: str


class _Summary(msgspec.Struct):
    status: _Overall
    components: list[_Component] = []


def outage(url: str, components: Sequence[str]) -> str | None:
    """Blocks. A component named after `#` in `url` takes the place of `components`."""
    from urllib.request import urlopen

    address, chosen = urldefrag(url)
    with urlopen(address, timeout=3) as response:
        page = msgspec.json.decode(response.read(limits.MIB), type=_Summary)
    names = {fold(name) for name in ([unquote(chosen)] if chosen else components)}
    watched = [one for one in page.components if fold(one.name) in names]
    serious = page.status.indicator in ("major", "critical")
    if chosen and not watched:
        raise LookupError(f"it has no component called {unquote(chosen)}")
    if not watched:
        return (page.status.description or page.status.indicator) if serious else None
    for one in watched:
        partly_down = one.status == "partial_outage"
        if one.status in ("major_outage", "full_outage") or (partly_down and serious):
            return f"{one.name} has a {one.status.replace('_', ' ')}"
    return None


def api_url(given: str) -> str:
    """A Statuspage's own address stands for its API."""
    with suppress(ValueError):
        parts = urlsplit(given)
        if parts.scheme in ("http", "https") and parts.hostname:
            # status.json has the overall state only.
            bare = parts.path.strip("/") in ("", "api/v2/status.json")
            return parts._replace(path=_SUMMARY).geturl() if bare else given
    raise Refusal("usage", "--outage-url takes a status page's address: https://status.claude.com")
