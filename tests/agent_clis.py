"""The real `claude` and `codex`, pinned and installed for the tests alone.

`python -m tests.agent_clis` installs them and prints a PATH that finds them. A test
module imports the fixtures it needs: `from tests.agent_clis import cli_env, mock`.
"""

import fcntl
import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.mock_model import MockModel

PINS = {"@anthropic-ai/claude-code": "2.1.358", "@openai/codex": "0.177.4"}
PREFIX = Path(__file__).resolve().parent.parent / ".tools" / "agent-clis"
# For a codex that is run by hand. Where it may write /tmp it makes a `.git` there for each command,
# which another test's claude takes for its repository, and fills.
OFF_SHARED_TMP = "sandbox_workspace_write.exclude_slash_tmp=true"


class Unavailable(Exception):
    """This machine cannot run the real CLIs; the message says why."""


@functools.cache
def install() -> str:
    """Install both CLIs, once however many processes ask. Return a PATH for them."""
    return install_in(PREFIX, PINS)


def install_in(prefix: Path, pins: dict[str, str]) -> str:
    if not shutil.which("npm"):
        raise Unavailable("npm is not installed")
    prefix.mkdir(parents=True, exist_ok=True)
    stamp = prefix / "installed.json"
    with (prefix / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or json.loads(stamp.read_text()) != pins:
            npm_install(prefix, pins)
            stamp.write_text(json.dumps(pins))
    # Ours come first, so a copy that the machine has is never the one that runs.
    node = os.path.dirname(shutil.which("node"))
    return os.pathsep.join(
        dict.fromkeys([str(prefix / "node_modules/.bin"), node, "/usr/bin", "/bin"])
    )


def npm_install(prefix: Path, pins: dict[str, str]) -> None:
    flags = ["--prefix", prefix, "--no-package-lock", "--no-audit", "--no-fund"]
    packages = [f"{name}@{version}" for name, version in pins.items()]
    subprocess.run(["npm", "install", *flags, *packages], check=True, stdout=sys.stderr)


def go_without(reason: object) -> None:
    (pytest.fail if os.environ.get("PARTY_TESTS_NO_SKIP") == "1" else pytest.skip)(str(reason))


def clean_environment(mock: MockModel, home: Path, *, subscription: bool = False) -> dict[str, str]:
    """A whole environment: a new HOME, our CLIs, and the mock as their provider."""
    try:
        for program in ("bwrap", "socat") if sys.platform == "linux" else ():
            if not shutil.which(program):
                raise Unavailable(f"{program} is not installed (apt install bubblewrap socat)")
        path = install()
    except Unavailable as reason:
        go_without(reason)
    return {"PATH": path, "LANG": "C.UTF-8", **mock.env(home, subscription=subscription)}


@pytest.fixture
def mock():
    with MockModel() as server:
        yield server


@pytest.fixture
def cli_env(mock, tmp_path):
    return clean_environment(mock, tmp_path / "home")


if __name__ == "__main__":
    try:
        print(install())
    except Unavailable as reason:
        sys.exit(f"Cannot install claude and codex: {reason}.")
