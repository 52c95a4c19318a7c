"""Next steps: the kinds that there are, and how a face puts one into words.

A refusal or a story carries its next step as data, made by `relay.errors.next_step`. A kind
that is an operation of the protocol has that operation's name and fields.

To add a kind, give it a line in `PURPOSES` and in each face's table. One that only a terminal
can do needs just a line in `TERMINAL_ONLY`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from relay.errors import NextStep, Refusal
from relay.text import one_line

# For an agent's owner. Anyone else would be refused or, worse, would act on an agent of their own.
OWNERS_STEPS = frozenset(
    {"decide", "doctor", "resume_agent", "set_budget", "set_grant"}
    | {"serve", "serve_longer", "serve_workers", "link_agent", "link_machine"}
)

# Each completes "To …".
PURPOSES = {
    # Looking
    "who": "see the members",
    "history": "see the messages",
    "read": "read it",
    "inbox": "see what is owed or unread",
    "work": "see the open requests",
    "why": "see where it stands",
    "list_channels": "see your channels",
    "list_decisions": "see the decisions",
    "get_charter": "read the charter",
    "wrapup_status": "see the last round",
    "save": "fetch the files",
    "diff": "read the change",
    "pick_change": "pick one",
    "diff_thread": "read them together",
    "apply": "take it into your files instead",
    "apply_thread": "take them together",
    "apply_marked": "take it, with both sides of each conflict kept for you to settle",
    "take_out": "keep only one, take that out",
    # Writing
    "send": "write in its thread",
    "send_again": "repeat it safely",
    "address": "name a recipient",
    "literal": "send such words as text",
    "attach": "send it as a file",
    "contract": "send one",
    "open_dm": "start a new conversation",
    "name_channel": "use another channel",
    # Work
    "pick_recipient": "say which one you mean",
    "log": "see its steps",
    "steer": "tell the turn",
    "reply": "answer it",
    "accept": "take it on",
    "cancel": "stop it",
    "retry": "start it over",
    "close": "give the verdict",
    "decide": "decide",
    "ready": "agree",
    "wait": "wait for what comes next",
    # Agents
    "serve": "serve it",
    "pause_agent": "hold its work",
    "resume_agent": "release it",
    "resume_channel": "release the channel",
    "set_grant": "allow it",
    # Identities
    "act_as": "act as another of your identities",
    "list_identities": "see your identities",
    "init_or_join": "get one",
    "join": "join with an invite",
    "join_as": "join under another name",
}

SERVE_OPTIONS = "« {options}»« --access {access}»« --workers {workers}»"

# The purpose, and the command. `…` stands for the options that it was started with.
TERMINAL_ONLY = {
    "set_budget": ("raise it", "party budget {agent} --turns N --usd X"),
    "doctor": ("check the agent's machine", "party doctor"),
    "link_self": ("link it, join it with a link from the key's home", "party invite --self"),
    "link_agent": ("link it, join it with a link from its owner", "party invite --agent {agent}"),
    "link_machine": (
        "link it, join it with a link from its owner",
        "party invite --machine {name}",
    ),
    "add_to_channel": ("add it, its owner runs", "party channel add {name} -c {channel}"),
    "share_change": ("share it, its owner runs", "party share {seq} --to {to} -c {channel}"),
    "list_tokens": ("see their ids", "party token list"),
    "list_invites": ("see their ids", "party invite list"),
    "list_machines": ("see your machines", "party machines"),
    "trust_relay": ("take its word meanwhile", "party serve … --trust-relay"),
    "confirm_grants": ("prove your grants", "party key confirm"),
    "list_keys": ("see whether any machine of yours lacks your key", "party key list"),
    "new_token": ("give its key to a program that sends as it", "party agent token {agent}"),
    "replace_key": ("replace it", "party key replace"),
    "token_to_file": ("keep the token in a file", "party token to-file"),
    "serve_workers": ("serve it", "party serve --runner RUNNER --name {name} --workers N"),
    "serve_takeover": ("serve it from here", "party serve … --name {name} --takeover"),
    "serve_longer": (
        "allow longer turns, restart its runner",
        "party serve … --name {name} --turn-timeout S",
    ),
    "relay": ("start a relay", "party relay"),
    "relay_stop": ("stop it", "party relay stop"),
    "relay_tls": ("serve TLS", "party relay … --cert FILE --key FILE"),
    "relay_invite": ("make another admin", "party relay invite"),
    "relay_restore": ("restore a backup", "party relay restore FILE"),
    "relay_quota": ("raise the quota", "party relay … --quota MIB"),
    "relay_allow_webhook": ("allow that network", "party relay … --allow-webhook NETWORK"),
}


class Face(NamedTuple):
    """How one kind of user is told to take each kind of step.

    In a template, `{seq}` is an argument, shown as SEQ if the step lacks it, and a part between
    `«` and `»` is left out unless the step has all of that part's arguments. One that is True
    only switches its part on. None in place of a template says that this face cannot do it:
    `elsewhere` then words the shell's command.
    """

    templates: Mapping[str, str | None]
    elsewhere: str
    quote: Callable[[str], str] = str

    def how(self, step: NextStep | None) -> str | None:
        """Just what to type, press or call. None if this face cannot do it."""
        template = step and self.templates.get(str(step.get("op")))
        return fill(template, step, self.quote) if step and template else None

    def sentence(self, step: NextStep | None) -> str:
        """Empty for no step, and for a kind that only a newer relay knows."""
        if not step or not (goal := purpose(step)):
            return ""
        if how := self.how(step):
            return f"To {goal}: {how}."
        from relay.advice import shell

        return self.elsewhere.format(purpose=goal, command=shell.command(step))

    def explain(self, refusal: Refusal) -> str:
        return f"{refusal.message} {self.sentence(refusal.next)}".rstrip()


def purpose(step: NextStep) -> str | None:
    kind = str(step.get("op"))
    return TERMINAL_ONLY[kind][0] if kind in TERMINAL_ONLY else PURPOSES.get(kind)


def fill(template: str, step: NextStep, quote: Callable[[str], str]) -> str:
    def part(found: re.Match[str]) -> str:
        optional, name = found.groups()
        if optional:
            complete = all(name in step for name in re.findall(r"\{(\w+)\}", optional))
            return fill(optional, step, quote) if complete else ""
        if (value := step.get(name)) is None:
            return name.upper()
        if value is True:
            return ""
        return str(value) if isinstance(value, int) else quote(one_line(value, 200))

    return re.sub(r"«([^»]*)»|\{(\w+)\}", part, template)
