"""Keeping a relay, a runner or the web page running, under systemd or launchd."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from codecs import BOM_UTF8
from pathlib import Path
from typing import NamedTuple

from party_tui.cli.commands.operations import installed, units
from party_tui.cli.framework import output
from party_tui.cli.framework.parsing import parse
from party_tui.cli.framework.table import JSON, arg, command, flag
from relay import limits
from relay.errors import Refusal
from runner import files
from runner.identity import tokens
from runner.identity.home import Home, Identity
from runner.job import refuse_in_job
from runner.programs import PARTY

_INSTALL = flag("--install", "write the file where it belongs, and say how to start it")
_FORMAT = arg(
    "--format",
    choices=("systemd", "launchd"),
    default="launchd" if sys.platform == "darwin" else "systemd",
    help="default: this system's",
)
# Folders and switches that a service needs and does not inherit. None is a secret.
_CARRIED = ("PATH", "LANG", "PARTY_KEYRING", "CLAUDE_CONFIG_DIR", "CODEX_HOME")
_AUTHORITIES = ("SSL_CERT_FILE", "SSL_CERT_DIR")


@command(
    "service relay",
    _INSTALL,
    JSON,
    rest="flags",
    example="sudo party service relay --install -- --listen 0.0.0.0:7447 --org acme",
)
def relay(args: Namespace) -> None:
    """Print or install a hardened systemd unit for a relay.

    After -- come the options of `party relay`. It runs as a user of its own
    with its data in /var/lib/party-relay or, with --data, as that folder's
    owner.
    """
    options = parse(["relay", *args.flags])[1]
    paths = ArgumentParser(add_help=False, allow_abbrev=False)
    paths.add_argument("--data", type=lambda typed: Path(typed).resolve())
    for name in "--cert", "--key":  # links are kept: certbot renews by pointing them elsewhere
        paths.add_argument(name, type=lambda typed: Path(os.path.abspath(typed)))
    given, flags = paths.parse_known_args(args.flags)
    if given.data and not given.data.is_dir():
        raise Refusal("file", f"There is no folder {given.data}. Make it, or leave out --data.")
    data = given.data or units.RELAY_DATA
    service = units.RelayService(
        argv=[*PARTY, "relay", "--data", str(data), *flags],
        code=_code_folders(),
        credentials={name: path for name in ("cert", "key") if (path := getattr(given, name))},
        authorities={name: os.environ[name] for name in _AUTHORITIES if os.environ.get(name)},
        data=given.data,
        user=str(given.data.stat().st_uid) if given.data else "",
        low_port=bool(options.listen) and 0 < options.listen[1] < 1024,
    )
    _deliver(
        args,
        units.relay_unit(service),
        Path(f"/etc/systemd/system/{units.RELAY_NAME}.service"),
        _start_unit("systemctl", units.RELAY_NAME),
        f"`party relay invite --data {data}` then prints the admin's link.",
    )


def _code_folders() -> list[Path]:
    """Those that the unit's hardening would hide."""
    import party_tui

    interpreter = Path(sys.executable).resolve().parent.parent
    folders = {Path(sys.prefix), Path(sys.base_prefix), interpreter}
    folders.add(Path(party_tui.__file__).parent.parent)
    hidden = (one for one in folders if one.parts[1:2] in [("home",), ("root",), ("tmp",)])
    return sorted(one for one in hidden if folders.isdisjoint(one.parents))


def _what_to_do(parser: ArgumentParser) -> None:
    one_of = parser.add_mutually_exclusive_group()
    _INSTALL(one_of)  # type: ignore[arg-type]
    one_of.add_argument("--list", action="store_true", help="list this home's installed runners")
    one_of.add_argument("--remove", metavar="NAME", help="remove one, and say how to stop it")


@command(
    "service runner",
    _what_to_do,
    _FORMAT,
    JSON,
    rest="flags",
    example="party service runner --install -- --runner claude --workspace ~/shop\n"
    "party service runner --list\n"
    "party service runner --remove claude-shop",
)
def runner(args: Namespace) -> None:
    """Print or install a systemd user unit, or a launchd agent, for a runner.

    After -- come the arguments of `party serve`. It carries this shell's PATH,
    folder, identity, proxy and CA settings, and no token or API key. Each agent
    has its own. On a linked machine this also makes the folder's agent.
    """
    refuse_in_job("install a service")
    if args.list or args.remove is not None:
        _manage(args)
        return
    if not args.flags:
        raise Refusal("usage", "Put serve's options after --, as in `-- --runner claude`.")
    options, home = parse(["serve", *args.flags])[1], Home()
    identity = home.choose(options.as_name)
    if identity.kind == "machine":
        from runner.identity import folder_agents
        from runner.serve import workspace

        # Run as the machine, the service would bring back an agent that its owner had removed.
        folder = workspace.choose(options.workspace)
        identity = folder_agents.ensure(home, identity, options.runner, folder, options.name)
    agent = identity.name if identity.kind == "agent" else options.name or options.runner
    name = installed.service_name(agent)
    service = units.UserService(
        name=name,
        home=home.path,
        description=f"{name}, a party runner",
        arguments=["serve", *args.flags],
        stop_seconds=int(options.turn_timeout) + limits.MINUTE,
    )
    _deliver_to_user(args, service, home, identity, "API keys, if it needs any, go")


def _manage(args: Namespace) -> None:
    if args.flags:
        raise Refusal("usage", "--list and --remove take nothing after --.")
    if args.list:
        output.report(
            args,
            installed.runners(Home().path, args.format),
            lambda found: output.columns((one.name, one.folder) for one in found),
            "No runner is installed for this home.",
        )
    else:
        removed = installed.remove(Home().path, args.format, args.remove)
        output.report(args, removed, "Removed {0.path}. If it runs, stop it with:\n  {0.stop}")


@command(
    "service web",
    _INSTALL,
    _FORMAT,
    JSON,
    rest="flags",
    example="party service web --install -- --url https://party.example.com",
)
def web(args: Namespace) -> None:
    """Print or install a systemd user unit, or a launchd agent, for the web page.

    After -- come the options of `party web`. The service prints no pairing
    link: `party web pair` makes one.
    """
    refuse_in_job("install a service")
    options, home = parse(["web", *args.flags])[1], Home()
    if getattr(options, "demo", True):
        raise Refusal("usage", "After -- come the options of `party web`, except --demo.")
    service = units.UserService(
        name="party_web",  # a runner's begins with "party-"
        home=home.path,
        description="party's web page",
        arguments=["web", "--no-pair", *args.flags],
    )
    _deliver_to_user(args, service, home, home.choose(options.as_name), "Other variables go")


def _deliver_to_user(
    args: Namespace, service: units.UserService, home: Home, identity: Identity, secrets: str
) -> None:
    from runner.harness.process.environment import NETWORK, TOOLCHAINS, pick

    name = service.name
    pinned = {"PARTY_HOME": str(home.path), "PARTY_AS": identity.key}
    network = pick(os.environ, NETWORK)
    # Others can read a unit, and a proxy's address may hold a password.
    private = {key: network.pop(key) for key, value in list(network.items()) if "@" in value}
    service.environment = pick(os.environ, (*_CARRIED, *TOOLCHAINS)) | network | pinned
    keys = f"{secrets} in {service.secrets_file} as NAME=value."
    if private:
        keys += f" --install adds {', '.join(private)} there, because of the password."
        if args.install:
            _add_secrets(service.secrets_file, private)
    path = installed.path_of(name, args.format)
    if args.format == "launchd":
        load = f'launchctl bootstrap gui/{os.getuid()} "{path}"'
        start = _Start(load, f"launchctl bootout gui/{os.getuid()}/{name}; {load}")
        remarks = f"It logs to {service.log_file}. {keys}"
        _deliver(args, units.user_plist(service), path, start, remarks)
        return
    remarks = f"`loginctl enable-linger` keeps it running while you are logged out. {keys}"
    if not tokens.in_file(home.tokens_folder, identity.slot):
        remarks += " The keyring is locked until you log in, so run `party token to-file`."
    _deliver(
        args,
        units.user_unit(service),
        path,
        _start_unit("systemctl --user", name),
        remarks,
    )


def _add_secrets(path: Path, variables: dict[str, str]) -> None:
    kept = path.read_bytes().removeprefix(BOM_UTF8).splitlines() if path.exists() else []
    ours = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
    lines = [line for line in kept if line.partition(b"=")[0].strip() not in ours]
    lines += [b"%b='%b'" % pair for pair in ours.items()]
    files.replace(path, b"\n".join(lines) + b"\n")


class _Start(NamedTuple):
    first: str
    again: str  # `first` would leave one that is running as it was


def _start_unit(systemctl: str, name: str) -> _Start:
    enable = f"{systemctl} daemon-reload && {systemctl} enable"
    return _Start(f"{enable} --now {name}", f"{enable} {name} && {systemctl} restart {name}")


def _deliver(args: Namespace, text: str, path: Path, how: _Start, remarks: str) -> None:
    verb, start = ("Restart", how.again) if os.path.exists(path) else ("Start", how.first)
    if args.install:
        _install(text, path)
    if args.json:
        output.emit({"path": str(path), "text": text, "start": start, "installed": args.install})
        return
    if args.install:
        output.say(f"Wrote {path}. {verb} it with:\n  {start}")
    else:
        output.say(text.removesuffix("\n"))
        output.note(f"--install writes this to {path}.")
    output.note(remarks)


def _install(text: str, path: Path) -> None:
    try:
        if path.exists() and path.read_bytes() != text.encode():
            # It may have been edited by hand.
            output.note(f"The one that was there is kept as {path}.old")
            path.replace(f"{path}.old")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    except OSError as error:
        raise Refusal(
            "file",
            f"Cannot write {path}: {error.strerror}. Use sudo for a relay, or leave out "
            "--install to print it.",
        ) from None
