"""The text of systemd units and launchd agents."""

from __future__ import annotations

import plistlib
import re
from pathlib import Path

from msgspec import Struct

from relay.errors import Refusal
from runner.programs import PARTY, python_module

RELAY_NAME = "party-relay"
RELAY_DATA = f"/var/lib/{RELAY_NAME}"
FINAL_STATUSES = (2, 3)  # wrong usage and a revoked token: a restart would not help

# Not ProcSubset=pid: the relay finds the address for its invites in /proc/net.
_HARDENING = """\
UMask=0077
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=tmpfs
PrivateTmp=yes
PrivateDevices=yes
ProtectClock=yes
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX AF_NETLINK
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
LockPersonality=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM"""


class RelayService(Struct, kw_only=True):
    """Without `data` it runs as a user of its own, in RELAY_DATA."""

    argv: list[str]
    code: list[Path]  # folders that the program is loaded from
    credentials: dict[str, Path]  # files handed over by name, whoever owns them
    authorities: dict[str, str]  # variables that name the CAs which its webhooks trust
    data: Path | None
    user: str
    low_port: bool


class UserService(Struct, kw_only=True):
    """A runner or the web page, in the folder where it is installed from."""

    name: str
    description: str
    arguments: list[str]  # of `party`
    home: Path
    environment: dict[str, str] = {}
    stop_seconds: int = 20  # SIGTERM lets a runner's turn finish

    @property
    def secrets_file(self) -> Path:
        return self.home / f"{self.name}.env"

    @property
    def log_file(self) -> Path:
        return self.home / f"{self.name}.log"


def relay_unit(service: RelayService) -> str:
    handed = "".join(f" --{name} ${{CREDENTIALS_DIRECTORY}}/{name}" for name in service.credentials)
    capabilities = "CAP_NET_BIND_SERVICE" if service.low_port else ""
    if service.data:
        owner = [f"User={_plain(service.user)}", f"BindPaths={_word(service.data)}"]
    else:
        owner = ["DynamicUser=yes", f"StateDirectory={RELAY_NAME}", "StateDirectoryMode=0700"]
    return _unit(
        "party relay",
        "multi-user.target",
        # It publishes the address that it has when it starts.
        ["Wants=network-online.target", "After=network-online.target"],
        f"ExecStart={_command(service.argv)}{handed}",
        *owner,
        *(f"LoadCredential={name}:{_plain(path)}" for name, path in service.credentials.items()),
        *(f"BindReadOnlyPaths={_word(folder)}" for folder in service.code),
        *(f"BindReadOnlyPaths={_word(f'-{path}')}" for path in service.authorities.values()),
        *variables(service.authorities),
        "Environment=HOME=/",  # its user may have no entry in the user database
        "StandardOutput=null",  # the admin's first link must stay out of the journal
        "StandardError=journal",
        "LimitNOFILE=65536",
        f"CapabilityBoundingSet={capabilities}",
        f"AmbientCapabilities={capabilities}",
        _HARDENING,
    )


def user_unit(service: UserService) -> str:
    # No hardening here: it would stop the turns' own sandbox from starting.
    return _unit(
        service.description,
        "default.target",
        [],  # a user's units cannot wait for the network, so a failed start is repeated
        f"ExecStart={_command([*PARTY, *service.arguments])}",
        f"WorkingDirectory={_plain(Path.cwd())}",
        *variables(service.environment),
        f"EnvironmentFile=-{_plain(service.secrets_file)}",
        "KillMode=mixed",
        f"TimeoutStopSec={service.stop_seconds}",
    )


def user_plist(service: UserService) -> str:
    launcher = *python_module("party_tui.launchd"), str(service.secrets_file)
    agent = {
        "Label": service.name,
        "ProgramArguments": [*launcher, *service.arguments],
        "WorkingDirectory": str(Path.cwd()),
        "EnvironmentVariables": service.environment,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ExitTimeOut": service.stop_seconds,
        "StandardErrorPath": str(service.log_file),
    }
    return plistlib.dumps(agent).decode()


def _unit(description: str, target: str, needs: list[str], *settings: str) -> str:
    lines = [
        "[Unit]",
        f"Description={_plain(description)}",
        *needs,
        "",
        "[Service]",
        "Type=exec",
        "Restart=on-failure",
        "RestartSec=5",
        f"RestartPreventExitStatus={' '.join(map(str, FINAL_STATUSES))}",
        *settings,
        "",
        "[Install]",
        f"WantedBy={target}",
    ]
    return "\n".join(lines) + "\n"


def variables(environment: dict[str, str]) -> list[str]:
    return [f"Environment={_word(f'{name}={value}')}" for name, value in environment.items()]


def _command(argv: list[str]) -> str:
    # Variables are expanded in the arguments, though not in the program's path.
    return " ".join([_word(argv[0]), *(_word(word).replace("$", "$$") for word in argv[1:])])


def _word(value: object) -> str:
    """One word of a setting that systemd splits and unquotes."""
    text = str(value).replace("%", "%%")
    if re.fullmatch(r"[\w@%+=:,./-]+", text):
        return text
    return '"' + re.sub(r'[\x00-\x1f\x7f"\\]', lambda c: f"\\x{ord(c[0]):02x}", text) + '"'


def _plain(value: object) -> str:
    """The value of a setting that systemd takes to the end of its line, with no quoting."""
    text = str(value)
    if not text.isprintable() or text.endswith(("\\", " ")):
        raise Refusal("usage", f"A unit file cannot hold the path {text!r}. Rename it.")
    return text.replace("%", "%%")
