"""The runners' services that `party service runner --install` has written for a home."""

from __future__ import annotations

import os
import plistlib
import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from party_tui.cli.commands.operations import units
from relay import names
from relay.errors import Refusal
from relay.text import fold, one_line
from runner import files

RELAY_UNIT = Path(f"/etc/systemd/system/{units.RELAY_NAME}.service")


class Installed(Struct):
    """`stop` is the command that ends it, once its file is gone."""

    name: str
    folder: str
    path: str
    stop: str


def service_name(agent: str) -> str:
    return f"party-{names.checked(agent, exists=True)}".encode("punycode").decode().rstrip("-")


def path_of(name: str, format: str) -> Path:
    if format == "launchd":
        return Path.home() / "Library" / "LaunchAgents" / f"{name}.plist"
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return config / "systemd" / "user" / f"{name}.service"


def runners(home: Path, format: str) -> list[Installed]:
    pattern, found = path_of("party-*", format), []
    for path in sorted(pattern.parent.glob(pattern.name)):
        with suppress(OSError, ValueError, LookupError):  # someone else's file
            if folder := (_plist_folder if format == "launchd" else _unit_folder)(path, home):
                launchd = f"launchctl bootout gui/{os.getuid()}/{path.stem}"
                systemd = f"systemctl --user stop {path.stem} && systemctl --user daemon-reload"
                stop = launchd if format == "launchd" else systemd
                found.append(Installed(path.stem, folder, str(path), stop))
    return found


def outdated(home: Path) -> list[Installed]:
    """Those that 0.1.0 wrote, which carry no proxy or CA settings."""
    old = [one for one in runners(home, "systemd") if is_old_unit(Path(one.path))]
    plists = runners(home, "launchd")
    return old + [one for one in plists if b"party_tui.launchd" not in Path(one.path).read_bytes()]


def is_old_unit(path: Path) -> bool:
    with suppress(OSError):
        return b"After=network.target" in path.read_bytes().splitlines()
    return False


def remove(home: Path, format: str, typed: str) -> Installed:
    """`typed` is the service's name or its agent's. Its file of API keys stays."""
    mine, meant = runners(home, format), {fold(typed).strip()}
    with suppress(Refusal):
        meant.add(fold(service_name(typed)))
    if not (service := next((one for one in mine if fold(one.name) in meant), None)):
        near = names.suggestion(f"party-{typed}", (one.name for one in mine))
        raise Refusal(
            "not_found", f"No service called {one_line(typed, 40)} is installed.{near} See --list."
        )
    path = Path(service.path)
    try:
        (path.parent / "default.target.wants" / path.name).unlink(missing_ok=True)
        path.unlink()
    except OSError as error:
        raise files.unusable(path, error) from None
    return service


def _plist_folder(path: Path, home: Path) -> str | None:
    agent = plistlib.loads(path.read_bytes())
    is_ours = agent["EnvironmentVariables"]["PARTY_HOME"] == str(home)
    return str(agent["WorkingDirectory"]) if is_ours else None


def _unit_folder(path: Path, home: Path) -> str | None:
    text = path.read_text()
    folder = re.search(r"^WorkingDirectory=(.*)", text, re.M)
    is_ours = units.variables({"PARTY_HOME": str(home)})[0] in text.splitlines()
    return folder[1].replace("%%", "%") if folder and is_ours else None
