"""The page's own files. The scripts are served as one, so a first visit needs two requests."""

from __future__ import annotations

import base64
import gzip
import hashlib
import re
from importlib.resources import files
from typing import NamedTuple

from party_tui.web.views.html import Html, Item, join, tag
from party_tui.web.views.layout import Page

_SCRIPTS = "dom", "scroll", "link", "outbox", "composer", "review", "typed", "push", "pair", "main"
_STYLES = "base", "layout", "chat", "work"
_TYPES = {
    "svg": "image/svg+xml",
    "png": "image/png",
    "js": "text/javascript; charset=utf-8",
    "webmanifest": "application/manifest+json",
}
_SERVED = "icon.svg", "icon-192.png", "icon-512.png", "app.webmanifest"
_FIRST_ITEMS = 25  # of a log's end. The rest follow over the websocket.


class Asset(NamedTuple):
    content_type: str
    data: bytes
    gzipped: bytes


def _read(name: str) -> bytes:
    return (files("party_tui.web") / "static" / name).read_bytes()


def _lean(name: str) -> bytes:
    """Without its indents and its lines of comment."""
    return re.sub(rb"(?m)^ *(?://.*|/\*.*\*/)?\n|^ +", b"", _read(name))


def _asset(name: str, data: bytes) -> Asset:
    return Asset(_TYPES[name.rpartition(".")[2]], data, gzip.compress(data))


class Assets:
    """`version` changes with any file, and has open pages and their caches start over."""

    def __init__(self) -> None:
        script = b"\n".join([b'"use strict";', *(_lean(f"js/{name}.js") for name in _SCRIPTS)])
        self._style = b"\n".join(_lean(f"css/{name}.css") for name in _STYLES).decode()
        self._html = {name: _read(f"{name}.html").decode() for name in ("page", "room", "pair")}
        whole = b"".join([script, self._style.encode(), *map(str.encode, self._html.values())])
        self.version = hashlib.sha256(whole).hexdigest()[:12]
        self.script = f"/app-{self.version}.js"
        self.style_hash = base64.b64encode(hashlib.sha256(self._style.encode()).digest()).decode()
        worker = _read("js/worker.js").replace(b"{{script}}", self.script.encode())
        served = {f"/{name}": _read(name) for name in _SERVED}
        served |= {self.script: script, "/worker.js": worker}
        self.files = {path: _asset(path, data) for path, data in served.items()}

    def frame(self, *, is_online: bool) -> str:
        """The room with nothing in it: for its script to fill, or to keep for offline."""
        online = "yes" if is_online else None
        return self._page("party", Html(self._html["room"]), data_page="chat", data_online=online)

    def pair(self, note: str) -> str:
        body = _fill(self._html["pair"], {"note": join(note)})
        return self._page("Sign in · party", body, data_page="pair")

    def _page(self, title: str, content: Html, **facts: str | None) -> str:
        # Last, so that it is asked for on the page's own connection and not on a new one.
        script = tag("script", src=self.script, defer=True)
        body = tag("body", content, script, data_version=self.version, **facts)
        parts = {"title": join(title), "style": self._style, "body": body}
        return _fill(self._html["page"], parts)


def contents(page: Page) -> str:
    """What goes into the frame first."""
    regions = dict(page.regions)
    if page.facts.starts_at_end:
        regions["main"] = regions["main"][-_FIRST_ITEMS:]
    filled = (tag("div", _region(items), id=name) for name, items in regions.items())
    return tag("body", join(filled), data_facts=page.facts)


def _region(items: list[Item]) -> Html:
    return join(tag("div", html, data_key=key) for key, html in items)


def _fill(template: str, parts: dict[str, str] | dict[str, Html]) -> Html:
    """In one pass, so that nothing in a part is taken for a placeholder."""
    return Html(re.sub(r"\{\{(\w+)\}\}", lambda found: parts.get(found[1], ""), template))
