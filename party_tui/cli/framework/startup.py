"""Two libraries import large modules that they never use here. Each costs a command a tenth."""

import sys
from contextlib import suppress
from importlib import import_module
from types import ModuleType


def import_libraries() -> None:
    """Call before there are threads. Whoever imports those modules later gets the real ones."""
    # msgspec prefers it to `typing`, which has had all that msgspec takes from it since 3.11.
    _import_without("msgspec", "typing_extensions")
    # Only an unreleased websockets looks up its own version.
    _import_without("websockets", "importlib.metadata")


def _import_without(library: str, unused: str) -> None:
    if unused not in sys.modules:
        sys.modules[unused] = ModuleType(unused)
        try:
            with suppress(AttributeError, ImportError):  # it does use it: leave that for later
                import_module(library)
        finally:
            del sys.modules[unused]
