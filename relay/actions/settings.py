"""Changing an agent's model and effort."""

from __future__ import annotations

from relay.actions import Action
from relay.protocol.machines import DEFAULT, SetSetting
from relay.text import fold


def set_agent(agent: str, model: str | None = None, effort: str | None = None) -> Action[None]:
    """None leaves a setting as it is, and an empty one is the default."""
    # The effort is the likelier to be refused, and then nothing has changed.
    if effort is not None:
        yield SetSetting(agent, "effort", fold(effort).strip() or DEFAULT)
    if model is not None:
        is_default = fold(model).strip() in ("", DEFAULT)
        yield SetSetting(agent, "model", DEFAULT if is_default else model.strip())
