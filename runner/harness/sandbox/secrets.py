"""The names of files that hold secrets."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import translate
from pathlib import Path

# Hidden under read-only, at any depth and in any letter case; so is all that is in them.
SECRET_NAMES = (
    *(".env*", "*.env", ".dev.vars", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore"),
    *("*.ppk", "*.kdbx", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.tfstate*"),
    *("*.tfvars", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials"),
    *("credentials.json", ".credentials.json", "credentials.toml", "service-account*.json"),
    *("secrets.json", "secrets.y*ml", "secrets.toml", "kubeconfig", ".mcp.json"),
    *("settings.local.json", ".secrets", ".ssh", ".aws", ".gnupg", ".kube"),
    *("relay.backup*", "relay.db*"),  # every channel's messages
)
_SECRET = re.compile("|".join(map(translate, SECRET_NAMES)), re.IGNORECASE)
_TEMPLATE = re.compile(r"(.*[._-])?(example|sample|template|dist)(\.env|\.tfvars)?", re.IGNORECASE)


def is_secret(path: str) -> bool:
    """Whether a relative path has a secret name in it."""
    return any(map(_SECRET.match, path.split("/")))


def find_secrets(top: Path, skipping: Iterable[Path] = ()) -> Iterator[Path]:
    """Every such file and folder below `top`, in a fixed order. Links are passed over."""
    skipped = set(map(str, skipping))
    for folder, folders, names in os.walk(top):
        for name in sorted(filter(_SECRET.match, [*folders, *names])):
            if not (path := Path(folder, name)).is_symlink():
                yield path
        inner = sorted(name for name in folders if not _SECRET.match(name))
        folders[:] = (name for name in inner if os.path.join(folder, name) not in skipped)


def is_template(name: str) -> bool:
    """Like `.env.example`, which projects commit to show what the real file needs."""
    return bool(_TEMPLATE.fullmatch(name))


def in_any_case(pattern: str) -> str:
    return re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", pattern)
