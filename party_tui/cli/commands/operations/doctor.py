"""Checking everything that party depends on, with the fix for each failure."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from party_tui.cli.framework import output
from party_tui.cli.framework.table import AS, JSON, arg, command
from relay.errors import Refusal
from runner import files
from runner.harness import registry
from runner.harness.base import Finding, Options
from runner.identity import tokens
from runner.identity.home import Home, Identity
from runner.job import refuse_in_job


@command(
    "doctor",
    arg(
        "--runner",
        choices=tuple(registry.CODING_CLIS),
        help="check only this CLI, and fail if it is missing",
    ),
    AS,
    JSON,
    example="party doctor",
)
def doctor(args: Namespace) -> int:
    """Check the relay, tokens, keyring, each coding CLI and the sandbox.

    Each problem comes with its fix. It exits 1 if any is an error.
    """
    refuse_in_job("check this home")
    home, failed = Home(), False
    for findings in _identities(home, args.as_name), _keyring(home), _models(home, args.runner):
        for finding in findings:
            failed |= finding.state == "error"
            if args.json:
                output.emit(finding)
            else:
                fix = f"\n{'':9}fix: {finding.fix}" if finding.fix else ""
                output.say(f"{finding.state:<9}{finding.subject}: {finding.detail}{fix}")
    return int(failed)


def _identities(home: Home, as_name: str | None) -> Iterator[Finding]:
    try:
        identities = [home.named(as_name)] if as_name else home.identities() or [home.choose()]
    except Refusal as refusal:
        yield _failure("home", refusal)
        return
    yield Finding("home", "ok", str(home.path))
    reachable: dict[str, bool] = {}
    for identity in identities:
        if reachable.get(identity.url, True):
            yield from _identity(home, identity, reachable)


def _identity(home: Home, identity: Identity, reachable: dict[str, bool]) -> Iterator[Finding]:
    relay, token = f"relay {identity.place}", f"token of {identity.address}"
    try:
        with home.login(identity).connect() as client:
            home.follow_rename(identity, client.welcome.me.name)
    except Refusal as refusal:
        if refusal.code == "not_signed_in":
            yield _failure(
                token, refusal, f" `party forget {home.shortest_name(identity)}` drops it."
            )
        else:
            reachable[identity.url] = False
            yield _failure(relay, refusal, " If it has moved, run `party move URL`.")
        return
    if identity.url not in reachable:
        reachable[identity.url] = True
        yield Finding(relay, "ok", f"reachable, org {client.welcome.org}")
    kept = "a private file" if tokens.in_file(home.tokens_folder, identity.slot) else "the keyring"
    yield Finding(token, "ok", f"accepted, kept in {kept}")


def _keyring(home: Home) -> Iterator[Finding]:
    in_files = f"new tokens go to private files in {home.tokens_folder}"
    if not tokens.keyring_wanted():
        yield Finding("keyring", "ok", f"off; {in_files}")
    elif tokens.keyring_takes("doctor", "probe"):
        tokens.erase_from_keyring("doctor")
        yield Finding("keyring", "ok", "open")
    else:
        fix = "Nothing on a server. On a desktop, unlock the keyring; PARTY_KEYRING=off skips it."
        yield Finding("keyring", "warning", f"missing or locked; {in_files}", fix)


def _models(home: Home, only: str | None) -> Iterator[Finding]:
    import asyncio

    served = None if files.holds_home(Path.cwd()) else Path.cwd().resolve()
    for name in [only] if only else registry.CODING_CLIS:
        if only or registry.HARNESSES[name] in registry.installed():
            yield from asyncio.run(
                _check(Options(runner=name, party_home=home.path, served=served))
            )
        else:
            fix = f"Install it if you want to serve with --runner {name}."
            yield Finding(name, "warning", "not on PATH", fix)


async def _check(options: Options) -> list[Finding]:
    from runner.harness import load

    harness = load(options)
    try:
        return await harness.check()
    finally:
        await harness.close()


def _failure(subject: str, refusal: Refusal, more: str = "") -> Finding:
    from relay.advice.shell import SHELL

    return Finding(subject, "error", refusal.message, (SHELL.sentence(refusal.next) + more).strip())
