"""Keeps the address of the owner's subscription from other people.

claude tells it to the model, and has no switch for that.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from runner.harness.claude import settings
from runner.harness.claude.settings import Json

MASK = "[the owner's address]"


class _Account(Struct, rename="camel"):
    email_address: str | None = None


class _State(Struct, rename="camel"):
    oauth_account: _Account | None = None


def address(env: Mapping[str, str]) -> str | None:
    account = settings.read(settings.state_file(env), _State).oauth_account
    return account.email_address if account else None


def without_address(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Make `folder` a configuration with the same login and sessions. Returns its variables."""
    state = settings.read(settings.state_file(env), Json)
    state.get("oauthAccount", {}).pop("emailAddress", None)
    state.pop("projects", None)
    sessions = settings.config_folder(env) / "projects"
    sessions.mkdir(parents=True, exist_ok=True)
    folder.mkdir()
    (folder / ".claude.json").write_bytes(msgspec.json.encode(state))
    (folder / "projects").symlink_to(sessions)
    login = env.get("CLAUDE_CONFIG_DIR", "")  # empty names the usual place, or the Keychain's item
    return {"CLAUDE_CONFIG_DIR": str(folder), "CLAUDE_SECURESTORAGE_CONFIG_DIR": login}


def masked(value: Any, address: str | None) -> Any:
    """For when it was told anyway: claude can fetch it again, and an old session holds it."""
    if address and isinstance(value, str):
        return re.sub(re.escape(address), MASK, value, flags=re.IGNORECASE)
    if address and isinstance(value, list):
        return [masked(item, address) for item in value]
    if address and isinstance(value, dict):
        return {key: masked(item, address) for key, item in value.items()}
    return value
