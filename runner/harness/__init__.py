"""Runs one turn of a model or a command, knowing nothing of the relay."""

from __future__ import annotations

from typing import TYPE_CHECKING

from runner.harness.registry import HARNESSES

if TYPE_CHECKING:
    from runner.harness.base import Harness, Options


def load(options: Options) -> Harness:
    """Build the harness named by `options.runner`, importing no other."""
    from importlib import import_module

    module, _, name = HARNESSES[options.runner].implementation.partition(":")
    harness: Harness = getattr(import_module(module, __name__), name)(options)
    return harness
