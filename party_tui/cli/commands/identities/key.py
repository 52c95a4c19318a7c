"""The owner key: which machines have it, replacing it, and proving grants with it."""

from __future__ import annotations

import time
from argparse import Namespace

from msgspec.structs import replace

from party_tui.cli.commands.identities import machines
from party_tui.cli.framework import inputs, output
from party_tui.cli.framework.output import report
from party_tui.cli.framework.table import AS, JSON, command, flag
from relay import wording
from relay.actions import linking
from relay.errors import Refusal
from relay.proofs.keys import Keys
from relay.protocol.machines import ListMachines
from relay.protocol.members import ListTokens, Token
from relay.protocol.proofs import Holder, ListHolders, ReplaceKey
from runner.identity import enrolment
from runner.identity.home import Home, Identity

_REPLACING = (
    "With a new owner key, you must link your other machines again, restart your runners and "
    "confirm your grants. It cannot be undone."
)
_FOR_ONE_THREAD = (
    "That leaves out what you allowed for one thread. If that was before an upgrade or a new key, "
    "you are asked again at the next request there."
)


def _owner(home: Home, args: Namespace) -> Identity:
    identity = home.choose(args.as_name)
    if identity.kind != "human":
        raise Refusal("forbidden", "Only a human has an owner key. Act as the agent's owner.")
    return identity


def relink(holder: Holder, owner: str) -> str:
    """The command that gives that token's machine the current key."""
    if holder.machine:
        return f"party invite --machine {holder.machine}"
    name = holder.member.partition("@")[0]
    return "party invite --self" if holder.member == owner else f"party invite --agent {name}"


def _holders(holders: list[Holder], tokens: list[Token], owner: str, key: str | None) -> str:
    made = {token.id: wording.clock(token.created, time.time()) for token in tokens}
    linked = {(one.member, one.host) for one in holders if one.key == key and one.host}

    def step(one: Holder) -> str:
        if (one.member, one.host) in linked:
            return f"that machine has a newer token, so party revoke token {one.id}"
        link = relink(one, owner)
        if one.host or one.machine:
            return link
        if one.member != owner:
            link += f", or for a program party agent token {one.member.partition('@')[0]}"
        # Linking makes a new token, and nothing shows which old one that stands in for.
        return f"{link}; if a newer token has replaced it, party revoke token {one.id}"

    def state(one: Holder) -> str:
        if one.key != key:
            # The relay sees a key only when its token is used, so a new one may well have it.
            unseen = f"no key seen since it was made ({made.get(one.id, 'just now')})"
            return f"{'an old key' if one.key else unseen}: {step(one)}"
        if not one.host:  # no runner has said so with this key
            return "has the key"
        return "checks" if one.checks else "trusts the relay"

    return output.columns(
        (one.id, one.member, "here" if one.current else one.host, state(one)) for one in holders
    )


@command("key list", AS, JSON, example="party key list")
def list_(args: Namespace) -> None:
    """Show which of your machines and agents have your owner key, by token."""
    home = Home()
    owner = _owner(home, args)
    with home.login(owner).connect() as client:
        enrolment.announce_agents(home, owner)
        holders, welcome = client.call(ListHolders()), client.welcome
        tokens = client.call(ListTokens())
    report(
        args, holders, lambda _: _holders(holders, tokens, welcome.me.address, welcome.owner_key)
    )


@command("key replace", flag("--yes", "do not ask first"), AS, JSON, example="party key replace")
def replace_(args: Namespace) -> None:
    """Make a new owner key, and list the machines to link again.

    Do it when a machine that had a key is lost and you do not trust the relay,
    after revoking that machine's token. Agents in this home get the new key at
    once. What was encrypted under the old one can still be read here.
    """
    home = Home()
    owner = _owner(home, args)
    with home.login(owner).connect() as client:
        if client.welcome.owner_key is None:
            raise linking.old_relay()
    if not (args.yes or _agrees(args, f"{_REPLACING} Replace it?")):
        raise Refusal("unconfirmed", f"Nothing was replaced. {_REPLACING} To go on, add --yes.")
    old = home.keys(owner)
    root = Keys.new_root(old.org, old.colleagues)
    renewed = home.give_root(owner, root, old)
    with home.login(owner).connect() as client:
        client.call(ReplaceKey())
        for agent in renewed:
            enrolment.is_still_a_member(home, agent)  # signing in tells the relay of its new key
        stale = [one for one in client.call(ListHolders()) if one.key != root.id]
        grants = client.run(linking.unconfirmed(root))
        linked, tokens = client.call(ListMachines()), client.call(ListTokens())
    none_left = "" if linked else "No machine is left."
    report(args, stale, lambda _: _holders(stale, tokens, owner.address, root.id), none_left)
    if not args.json:
        if linked:
            output.say(machines.listing(linked, root.id))
        lines = ["Your owner key is replaced."]
        if stale or linked:
            lines += ["Link each machine above again, or `party revoke token ID` if it is lost."]
        lines += ["Restart this home's runners, sessions and screens."]
        if grants:
            lines += [f"Then prove your grants anew with {output.command(args, 'key confirm')}."]
        lines += ["A model or effort from `party agent set` must be set again."]
        output.note(" ".join(lines))


@command(
    "key confirm",
    flag("--yes", "confirm them without asking"),
    AS,
    JSON,
    example="party key confirm",
)
def confirm(args: Namespace) -> None:
    """Prove the grants that your agents have no proof of, once you have seen them.

    Those are grants from before an upgrade or a new key. Until they are
    proved, requests that rest on them wait for you.
    """
    home = Home()
    owner = _owner(home, args)
    keys = home.keys(owner)
    with home.login(owner).connect() as client:
        enrolment.announce_agents(home, owner)
        # Proofs under another key would take the place of the good ones.
        client.run(linking.check_linked(keys, to="prove your grants"))
        grants = client.run(linking.unconfirmed(keys))
        shown = output.columns((one.who, "->", one.agent, one.level) for one in grants)
        has_others = client.run(linking.has_thread_grants())
        proved = f"Every {'standing ' * has_others}grant is proved."
        report(args, [one._asdict() for one in grants], lambda _: shown, proved)
        if has_others and not args.json:
            output.note(_FOR_ONE_THREAD)
        if not grants:
            return
        if not (args.yes or _agrees(args, "The relay lists these grants. Did you give them all?")):
            raise Refusal("unconfirmed", "Nothing was confirmed. If all are yours, add --yes.")
        client.run(linking.confirm(grants))
        is_host = client.welcome.org == owner.org
    if is_host and any((one.who, one.level) == (f"*@{keys.org}", "read-only") for one in grants):
        # Agents that are made from now on let colleagues read, as a new member's do.
        home.key_store.store(owner.slot, replace(keys, colleagues=True))
    if not args.json:
        output.note("Confirmed.")


def _agrees(args: Namespace, question: str) -> bool:
    if args.json or not inputs.at_terminal():
        return False
    output.note(f"{question} [y/N]")
    return inputs.says_yes()
