"""How party starts its own modules."""

import sys


def python_module(name: str) -> tuple[str, ...]:
    """By path, since PATH may not have it. -P keeps a project's files off the import path."""
    return sys.executable, "-P", "-m", name


PARTY = python_module("party_tui")
