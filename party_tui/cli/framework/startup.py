"""Libraries import modules that they seldom or never use: a quarter of a command in all."""

import os
import sys
from _thread import RLock
from contextlib import suppress
from importlib import import_module
from types import ModuleType


def import_libraries() -> None:
    """Call before there are threads. Whoever imports those modules later gets the real ones."""
    # msgspec needs uuid, which in Python 3.11 asks `platform` this one thing.
    _import_without("uuid", "platform", system=lambda: os.uname().sysname)
    _import_at_first_use("textwrap")  # msgspec, for JSON schemas
    _import_at_first_use("ipaddress")  # pathlib, by way of urllib.parse
    # msgspec prefers it to `typing`, which has had all that msgspec takes from it since 3.11.
    _import_without("msgspec", "typing_extensions")
    # Only an unreleased websockets looks up its own version.
    _import_without("websockets", "importlib.metadata")
    # websockets asks it only for proxies.
    _import_at_first_use("urllib.request")


def _import_without(library: str, unused: str, **answers: object) -> None:
    if unused not in sys.modules:
        sys.modules[unused] = ModuleType(unused)
        vars(sys.modules[unused]).update(answers)
        try:
            with suppress(AttributeError, ImportError):  # it does use it: leave that for later
                import_module(library)
        finally:
            del sys.modules[unused]


def _import_at_first_use(name: str) -> None:
    """`importlib.util.LazyLoader` would load it at a library's `import` statement."""
    lock = RLock()

    class StandIn(ModuleType):
        def __getattr__(self, attribute: str) -> object:
            with lock:
                if sys.modules.get(name) is self:
                    del sys.modules[name]
            return getattr(import_module(name), attribute)

    if name not in sys.modules:
        sys.modules[name] = StandIn(name)
        package, _, module = name.rpartition(".")
        if package:
            setattr(import_module(package), module, sys.modules[name])
