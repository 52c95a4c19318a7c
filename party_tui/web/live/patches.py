"""Sending a page as the differences from the one before, so that a slow link carries little."""

from __future__ import annotations

from msgspec import Struct

from party_tui.web.views.html import Html
from party_tui.web.views.layout import Facts, Page


class Patch(Struct, omit_defaults=True):
    """`put` has each new, changed or moved item: its key, the key before it, and its HTML.

    With `whole`, the region holds nothing else.
    """

    put: list[tuple[str, str, str]] = []
    drop: list[str] = []
    whole: bool = False


class Update(Struct, omit_defaults=True):
    facts: Facts | None = None
    patches: dict[str, Patch] = {}


class Shown:
    """What a browser has been sent."""

    def __init__(self) -> None:
        self._facts: Facts | None = None
        self._regions: dict[str, dict[str, tuple[str, Html]]] = {}

    def update(self, page: Page) -> Update | None:
        if self._facts and self._facts.url != page.facts.url:
            del self._regions["main"], self._regions["dock"]  # their keys now mean something else
        update = Update(page.facts if page.facts != self._facts else None)
        self._facts = page.facts
        for name, items in page.regions.items():
            whole, old = name not in self._regions, self._regions.get(name, {})
            before = ["", *(key for key, _ in items)]
            new = {key: (at, html) for at, (key, html) in zip(before, items, strict=False)}
            put = [
                (key, item[0], str(item[1])) for key, item in new.items() if old.get(key) != item
            ]
            drop = [key for key in old if key not in new]
            self._regions[name] = new
            if put or drop or whole:
                update.patches[name] = Patch(put, drop, whole)
        return update if update.facts or update.patches else None
