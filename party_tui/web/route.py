"""The page's addresses. Each view has one, so it can be linked to, reloaded and gone back to."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import parse_qs, quote, unquote, urlencode

_OUTSIDE_CHANNELS = {"/": "home", "/digest": "digest", "/settings": "settings"}
_IN_A_CHANNEL = re.compile(
    r"/c/(?P<channel>[^/]{1,2000})"
    r"(?:/(?P<page>work|people|charter|search|thread|turn|change))?(?:/(?P<seq>[0-9]{1,12}))?/?"
)
_OF_A_MESSAGE = ("thread", "turn", "change")


class Route(NamedTuple):
    """`query` is the words of a search, or the recipient whose turn or change is meant.

    With `whole_thread`, a change is shown with all the others of its thread.
    """

    page: str
    channel: str = ""
    seq: int = 0
    query: str = ""
    whole_thread: bool = False

    @property
    def url(self) -> str:
        if not self.channel:
            return "/" if self.page == "home" else f"/{self.page}"
        parts = quote(self.channel, safe=""), self.page != "chat" and self.page, self.seq
        path = "/c/" + "/".join(str(part) for part in parts if part)
        fields = {"q": self.query, "thread": "1" * self.whole_thread}
        query = urlencode({name: value for name, value in fields.items() if value})
        return f"{path}?{query}" if query else path


def parse(url: str) -> Route | None:
    path, _, query = url.partition("?")
    if path in _OUTSIDE_CHANNELS:
        return Route(_OUTSIDE_CHANNELS[path])
    found = _IN_A_CHANNEL.fullmatch(path)
    if not found or (found["page"] in _OF_A_MESSAGE and not int(found["seq"] or 0)):
        return None
    fields = parse_qs(query)
    words = fields.get("q", [""])[0].strip()[:500]
    channel = unquote(found["channel"])[:200]
    whole_thread = found["page"] == "change" and "thread" in fields
    return Route(found["page"] or "chat", channel, int(found["seq"] or 0), words, whole_thread)
