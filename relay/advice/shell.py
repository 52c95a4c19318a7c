"""Next steps for someone at a shell."""

from __future__ import annotations

import shlex

from relay.advice import SERVE_OPTIONS, TERMINAL_ONLY, Face
from relay.errors import NextStep

_AS = "« --as {as}»"
_HERE = f"« -c {{channel}}»{_AS}"
_CHANGE = "{seq}« --thread{thread}»« --to {to}»"

# Backticks mark what is to be typed.
_TEMPLATES = {
    "who": f"`party who{_HERE}`",
    "history": f"`party history{_HERE}`",
    "read": f"`party read {{seq}}{_HERE}`",
    "inbox": f"`party inbox{_AS}`",
    "work": f"`party work{_HERE}`",
    "why": f"`party why {{seq}}{_HERE}`",
    "list_channels": f"`party channel list{_AS}`",
    "list_decisions": f"`party decision list{_AS}`",
    "get_charter": f"`party charter show{_HERE}`",
    "wrapup_status": f"`party wrapup status{_HERE}`",
    "save": f"`party read {{seq}} --save .{_HERE}`",
    "diff": f"`party diff {_CHANGE}{_HERE}`",
    "pick_change": "add `--to {to}`",
    "diff_thread": f"`party diff {_CHANGE}{_HERE}`",
    "apply": f"`party apply {_CHANGE}{_HERE}`",
    "apply_thread": f"`party apply {_CHANGE}« --branch {{branch}}»« --reverse{{reverse}}»{_HERE}`",
    "apply_marked": f"`party apply {_CHANGE} --mark-conflicts{_HERE}`",
    "take_out": f"`party apply {_CHANGE} --reverse{_HERE}`",
    "send": f"`party send --reply-to {{reply_to}} TEXT{_HERE}`",
    "send_again": "run the same command with `--key {key}`",
    "address": f"write @NAME or add `--to NAME`; `party who{_HERE}` lists the members",
    "literal": f"add `--to NAME` or `--literal`; `party who{_HERE}` lists the members",
    "attach": "add `--attach FILE`",
    "contract": "add `--contract` or `--due WHEN`",
    "open_dm": f"`party channel dm {{name}}{_AS}`",
    "name_channel": "add `-c CH`, or change your default with `party use NAME -c CH`",
    "pick_recipient": "add `--to {to}`",
    "log": f"`party log {{seq}}« --to {{to}}»{_HERE}`",
    "steer": f"`party steer {{seq}} TEXT« --to {{to}}»{_HERE}`",
    "reply": f"`party reply {{seq}} TEXT{_HERE}`, or `party ack {{seq}}{_HERE}` to just end it",
    "accept": f"`party accept {{seq}}{_HERE}`, and later `party reply {{seq}} TEXT{_HERE}`",
    "cancel": f"`party cancel {{seq}}« --to {{to}}»{_HERE}`",
    "retry": f"`party retry {{seq}}« --to {{to}}»{_HERE}`",
    "close": f"`party close {{seq}} {{verdict}}« --to {{to}}»{_HERE}`",
    "decide": f"`party decision answer {{seq}} CHOICE{_HERE}`",
    "ready": f"`party wrapup ready {{version}}{_HERE}`",
    "wait": f"`party watch --once{_AS}`",
    "serve": f"`party serve --runner {{runner}}« --name {{name}}»{SERVE_OPTIONS}`",
    "pause_agent": f"`party pause {{agent}}{_AS}`",
    "resume_agent": f"`party resume {{agent}}{_HERE}`",
    "resume_channel": f"`party resume{_HERE}`",
    "set_grant": f"`party allow {{who}} {{agent}}« --access {{level}}»{_AS}`",
    "act_as": "add `--as {name}`",
    "list_identities": "`party whoami`",
    "init_or_join": "`party init` for a room on this machine, or `party join LINK` with an invite",
    "join": "`party join LINK`",
    "join_as": "add `--name NAME`",
    **{kind: f"`{command}`" for kind, (_, command) in TERMINAL_ONLY.items()},
}

SHELL = Face(_TEMPLATES, elsewhere="", quote=shlex.quote)


def command(step: NextStep | None) -> str | None:
    """The step without the marks around its command."""
    how = SHELL.how(step)
    return how and how.replace("`", "")
