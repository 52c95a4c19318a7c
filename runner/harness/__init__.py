"""Runs one turn of a model or a command, knowing nothing of the relay."""

from importlib import import_module

from runner.harness.base import Harness, Options


def load(options: Options) -> Harness:
    """Build the harness named by `options.runner`, importing no other."""
    name = options.runner if options.runner == "command" else f"{options.runner}.harness"
    module = import_module(f"{__name__}.{name}")
    harness: Harness = getattr(module, options.runner.title())(options)
    return harness
