"""Cutting a list to what fits in one reply."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TypeVar

T = TypeVar("T")


def page_of(
    items: Iterable[T], count: int, size: int, text: Callable[[T], str] = attrgetter("body")
) -> tuple[list[T], bool]:
    """Up to `count` items, ending once their texts reach `size`, and whether there were more."""
    page: list[T] = []
    for item in items:
        if len(page) == count or size <= 0:
            return page, True
        page.append(item)
        size -= len(text(item))
    return page, False
