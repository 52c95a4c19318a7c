"""Checking everything that party depends on, with the fix for each failure."""

from __future__ import annotations

import shlex
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from party_tui.cli.commands.identities.key import relink
from party_tui.cli.commands.operations import installed
from party_tui.cli.framework import output
from party_tui.cli.framework.table import AS, JSON, arg, command
from relay.actions import linking
from relay.advice.shell import SHELL
from relay.errors import Refusal
from relay.folder import DATABASE
from relay.protocol.chat import Who
from relay.protocol.proofs import ListHolders
from relay.transport.blocking import BlockingClient
from relay.wording import UNSANDBOXED
from runner import files
from runner.harness import registry
from runner.harness.base import Finding, Options
from runner.identity import enrolment, local_relay, tokens
from runner.identity.home import LOCAL, Home, Identity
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
    """Check the relay, tokens, keyring, services, each coding CLI and the sandbox.

    Each problem comes with its fix. It exits 1 if any is an error. A signed-out CLI that
    none of this home's agents uses is only a warning.
    """
    refuse_in_job("check this home")
    home, failed = Home(), False
    own = _identities(home, args.as_name), _keyring(home), _services(home)
    for findings in *own, _models(home, args.runner):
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
        if not (as_name or home.identities()) and _runs_a_relay(home):
            yield Finding("home", "ok", f"{home.path} has no identity, and a relay needs none")
            return
        identities = [home.named(as_name)] if as_name else home.identities() or [home.choose()]
    except Refusal as refusal:
        yield _failure("home", refusal)
        return
    yield Finding("home", "ok", str(home.path))
    reachable: dict[str, bool] = {}
    for identity in identities:
        if reachable.get(identity.url, True):
            yield from _identity(home, identity, reachable)


def _runs_a_relay(home: Home) -> bool:
    return (home.relay_folder / DATABASE).exists() or installed.RELAY_UNIT.exists()


def _identity(home: Home, identity: Identity, reachable: dict[str, bool]) -> Iterator[Finding]:
    relay, token = f"relay {identity.place}", f"token of {identity.address}"
    try:
        with home.login(identity).connect() as client:
            home.follow_rename(identity, client.welcome.me.name)
            if identity.kind == "human":
                enrolment.announce_agents(home, identity)
            keys = list(_owner_key(client, identity, home))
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
    yield from keys


def _owner_key(client: BlockingClient, identity: Identity, home: Home) -> Iterator[Finding]:
    subject, owner_key = f"key of {identity.address}", client.welcome.owner_key
    assert client.keys
    if owner_key is None:
        fix = SHELL.explain(local_relay.outdated()) if identity.url == LOCAL else "Upgrade it."
        yield Finding(subject, "warning", "the relay is too old to carry proofs", fix)
    elif client.keys.id != owner_key:
        whose = "--self" if identity.kind == "human" else f"--agent {identity.name}"
        whose = f"--machine {client.keys.machine}" if client.keys.machine else whose
        fix = f"Where the owner key is, run `party invite {whose}`, then `party join LINK` here."
        yield Finding(subject, "warning", "not the owner's, so requests wait to be approved", fix)
    elif identity.kind == "human":
        yield Finding(subject, "ok", "this home has the owner key")
        yield from _agents(client)
        if grants := client.run(linking.unconfirmed(client.keys)):
            is_default = identity == home.default()
            who = "" if is_default else f" --as {shlex.quote(home.shortest_name(identity))}"
            fix = f"Run `party key confirm{who}`."
            yield Finding("grants", "warning", f"{len(grants)} not proved", fix)
    else:
        yield Finding(subject, "ok", "linked to its owner")


def _agents(client: BlockingClient) -> Iterator[Finding]:
    """Whether each checks, wherever it is served, as far as the relay tells."""
    assert client.keys
    owner = client.welcome.me.address
    everyone = client.call(ListHolders())
    holders = [one for one in everyone if one.member != owner]
    for agent in dict.fromkeys(one.member for one in holders):
        subject = f"checks of {agent}"
        linked = [one for one in holders if one.member == agent and one.key == client.keys.id]
        if any(one.member == agent and one.checks is False for one in holders):
            fix = "Serve it without --trust-relay, unless you mean that."
            yield Finding(subject, "warning", "it takes the relay's word", fix)
        elif any(one.host for one in linked):
            yield Finding(subject, "ok", "it checks proofs")
        elif linked and (served := [one for one in holders if one.member == agent and one.host]):
            detail = "its runner last signed in without your key"
            fix = f"Restart it. If that does not help, link it: `{relink(served[-1], owner)}`."
            yield Finding(subject, "warning", detail, fix)
        elif linked:  # no runner has said so with this key
            detail = "it has your key, so a runner or session that is started now checks proofs"
            yield Finding(subject, "ok", detail)
        else:
            holder = next(one for one in holders if one.member == agent)
            fix = f"If it runs elsewhere, link it: `{relink(holder, owner)}`."
            yield Finding(subject, "warning", "it has not signed in with your key", fix)
    keyed = {one.member for one in everyone if one.key == client.keys.id}
    if left := [one for one in everyone if one.member in keyed and one.key != client.keys.id]:
        detail = f"{len(left)} can sign in, and {'has' if len(left) == 1 else 'have'} not yet"
        fix = "`party key list` says how to link each, or to revoke one that you have replaced."
        yield Finding("tokens", "warning", f"{detail} done so with your key", fix)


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


def _services(home: Home) -> Iterator[Finding]:
    for one in installed.outdated(home.path):
        again = f"`party service runner --install -- OPTIONS`, with serve's options from {one.path}"
        detail = "written by 0.1.0, so it lacks your proxy and CA settings"
        yield Finding(f"service {one.name}", "warning", detail, f"In {one.folder}, run {again}.")
    if installed.is_old_unit(unit := installed.RELAY_UNIT):
        fix = f"Run `sudo party service relay --install -- OPTIONS`, with those from {unit}."
        detail = "written by 0.1.0, so it does not wait for the network"
        yield Finding(f"service {unit.stem}", "warning", detail, fix)


def _models(home: Home, only: str | None) -> Iterator[Finding]:
    import asyncio

    served = None if files.holds_home(Path.cwd()) else Path.cwd().resolve()
    on_path = registry.installed()
    usable = [*on_path]
    for spec in [registry.HARNESSES[only]] if only else registry.CODING_CLIS.values():
        if only or spec in on_path:
            options = Options(runner=spec.name, party_home=home.path, served=served)
            for finding in asyncio.run(_check(options)):
                if finding.state == "error" and spec in usable:
                    usable.remove(spec)
                is_signed_out = (finding.subject, finding.state) == (f"{spec.name} login", "error")
                if is_signed_out and not only and spec.name not in set(_used_clis(home)):
                    detail = f"{finding.detail} No agent of this home uses it."
                    yield replace(finding, state="warning", detail=detail)
                else:
                    yield finding
        elif spec.sandbox:  # nobody is urged to install one that runs without
            fix = f"Install it if you want to serve with --runner {spec.name}."
            yield Finding(spec.name, "warning", "not on PATH", fix)
    if usable and not only:
        named = (one.name if one.sandbox else f"{one.name} ({UNSANDBOXED})" for one in usable)
        yield Finding("runners", "ok", f"`party serve --runner` can start {', '.join(named)}")


def _used_clis(home: Home) -> Iterator[str | None]:
    """What each of this home's agents was last served with, as far as its relay can be asked."""
    with suppress(Refusal):
        for agent in (one for one in home.identities() if one.kind == "agent"):
            with suppress(Refusal), home.login(agent).connect() as client:
                me = client.welcome.me
                yield from (one.runner for one in client.call(Who("")) if one.id == me.id)


async def _check(options: Options) -> list[Finding]:
    from runner.harness import load

    harness = load(options)
    try:
        return await harness.check()
    finally:
        await harness.close()


def _failure(subject: str, refusal: Refusal, more: str = "") -> Finding:
    return Finding(subject, "error", refusal.message, (SHELL.sentence(refusal.next) + more).strip())
