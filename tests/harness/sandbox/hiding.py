"""The rules on who sees which files, asked with no CLI."""

from runner.harness.base import Turn
from runner.harness.sandbox import checkout
from runner.harness.sandbox.hiding.rules import Place, Rules


def reader(top, git, *, from_owner=False, denied=()):
    """A function that gives what is now hidden from a read-only turn."""
    (scratch := top.with_name("scratch")).mkdir(exist_ok=True)
    rules = Rules(git.config.parent, top.with_name("party"), scratch)
    turn = Turn(prompt="", workspace=top, tier="read-only", from_owner=from_owner)
    return lambda: rules.hidden_from(turn, Place(top, top, checkout.at(top), (), denied), git.env)
