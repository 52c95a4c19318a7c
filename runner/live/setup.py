"""What `party setup` puts in a project, for each CLI."""

from __future__ import annotations

import json
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from relay import limits, names
from relay.errors import Refusal, next_step
from relay.protocol.channels import AddToChannel, SetRole
from runner import files
from runner.harness.process.environment import NETWORK
from runner.identity import enrolment
from runner.identity.home import Home, Identity
from runner.live import edits, hook, session_files, skill
from runner.live.edits import Edit, FileEdit, Json, Unfit, put
from runner.mcp.actor import LONGEST_WAIT
from runner.programs import PARTY

_TOOL_SECONDS = limits.DAY  # more than LONGEST_WAIT
_HOOK_SECONDS = 23 * limits.DAY  # JavaScript's timers overflow past 24 days
_OUR_HOOK = re.compile(r" -m party_tui hook --as ")
_OUR_SERVER = re.compile(r'party(_tui)?",( "args": \[)? ?"mcp"')  # or one added by hand
_SERVER_FILES = {"claude": ".mcp.json", "codex": ".codex/config.toml"}


class Pin(NamedTuple):
    """Which agent a project's sessions are. It holds no secret."""

    home: Path
    key: str
    channel: str = ""

    def server(self, cli: str) -> Json:
        args = [*PARTY[1:], "mcp", "--as", self.key, "--wait", str(LONGEST_WAIT), f"--wake={cli}"]
        args += [f"--channel={self.channel}"] if self.channel else []
        return {"command": PARTY[0], "args": args, "env": {"PARTY_HOME": str(self.home)}}

    def hook(self, event: str) -> str:
        # With exec, the hook's parent is claude itself.
        words = shlex.join([*PARTY, "hook", "--as", self.key])
        command = f"PARTY_HOME={shlex.quote(str(self.home))} exec {words}"
        if event in hook.TOOL_EVENTS:
            return session_files.tool_line(self.home, command)
        if event == session_files.PROMPT_EVENT:
            return session_files.prompt_line(self.home, command)
        return command


def plan(cli: str, project: Path, pin: Pin | None) -> list[FileEdit]:
    """The changes that wire `project` to `pin`, or with none, unwire it."""
    if files.holds_home(project):
        raise Refusal("usage", f"{project} is not a project. Run this in the project's folder.")
    by_file = _claude(pin) if cli == "claude" else _codex(pin)
    return [FileEdit(project, name, edit) for name, edit in by_file.items()]


def pinned(cli: str, changes: list[FileEdit]) -> tuple[str, str]:
    """The key and the channel that an earlier setup pinned, or empty strings."""
    (file,) = (change for change in changes if change.name == _SERVER_FILES[cli])
    match file.entries(after=False).get("mcpServers" if cli == "claude" else "mcp_servers"):
        case {"party": {"args": [*args]}}:
            found = re.search(r"--as (\S+)(?:.* --channel=(\S+))?", " ".join(map(str, args)))
            return (found[1], found[2] or "") if found else ("", "")
    return "", ""


def default_name(cli: str, project: Path) -> str:
    """Not the bare `claude` or `codex`: a runner takes that, and would get the requests."""
    return names.from_label(f"{project.name[: names.LONGEST - len(cli) - 1]}-{cli}", cli)


def agent(home: Home, acting: Identity, name: str, channel: str, role: str) -> Identity:
    """The agent `name` of this home, made for the acting human if there is none."""
    if not (identity := home.agent_beside(acting, name)):
        return enrolment.add_agent(home, acting, name, channel, role)
    if channel or role:
        with home.login(acting).connect() as client:
            if channel and acting.kind == "human":
                client.call(AddToChannel(channel, identity.address))
            if role:
                client.call(SetRole(channel or acting.channel, identity.address, role))
    return identity


def renew(home: Home, acting: Identity, name: str, channel: str) -> Identity | None:
    """The agent `name` of this home with a new token, if the one that it had has ended."""
    known = home.agent_beside(acting, name)
    if not known or enrolment.is_still_a_member(home, known):
        return None
    if acting.kind == "agent":
        raise Refusal(
            "not_signed_in",
            f"The relay does not know {known.name}'s token any more. Its owner can link it again.",
            next_step("link_agent", agent=known.name),
        )
    return enrolment.add_agent(
        home, acting, known.name, channel or known.channel, member=known.member
    )


def _check_ours(server: object) -> None:
    if server is not None and not _OUR_SERVER.search(json.dumps(server, default=str)):
        raise Unfit("it has a `party` server of its own. Rename that one")


def _claude(pin: Pin | None) -> dict[str, Edit]:
    def server(servers: Json) -> Json:
        _check_ours(servers.get("party"))
        if pin:
            return servers | {"party": pin.server("claude") | {"timeout": _TOOL_SECONDS * 1000}}
        return {name: one for name, one in servers.items() if name != "party"}

    def servers(document: Json) -> None:
        put(document, "mcpServers", server, {})
        if document:  # claude refuses the file without it
            document.setdefault("mcpServers", {})

    def listed(word: str) -> Any:
        if pin:
            return lambda words: words if word in words else [*words, word]
        return lambda words: [one for one in words if one != word]

    def environment(variables: Json) -> Json:
        if pin:
            return variables | {"PARTY_AS": pin.key, "PARTY_HOME": str(pin.home)}
        return {k: v for k, v in variables.items() if k not in ("PARTY_AS", "PARTY_HOME")}

    def local(document: Json) -> None:
        put(document, "env", environment, {})
        put(document, "enabledMcpjsonServers", listed("party"), [])
        put(document, "permissions.allow", listed("mcp__party"), [])
        for event in *hook.IDLE_EVENTS, session_files.PROMPT_EVENT, *hook.TOOL_EVENTS:
            put(document, f"hooks.{event}", _hooks(event, pin), [])

    return {
        _SERVER_FILES["claude"]: edits.in_json(servers),
        ".claude/settings.local.json": edits.in_json(local),
        ".claude/skills/party/SKILL.md": _skill(pin),
    }


def _hooks(event: str, pin: Pin | None) -> Any:
    def is_ours(entry: Any) -> bool:
        return isinstance(entry, dict) and bool(_OUR_HOOK.search(str(entry.get("command"))))

    def change(groups: list[Any]) -> list[Any]:
        ours = [_hook_group(event, pin)] if pin else []
        if ours and ours[0] in groups:
            return groups
        kept = []
        for group in groups:
            match group:
                case {"hooks": [*entries]} if any(map(is_ours, entries)):
                    if theirs := [entry for entry in entries if not is_ours(entry)]:
                        kept.append(group | {"hooks": theirs})
                case _:
                    kept.append(group)
        return kept + ours

    return change


def _hook_group(event: str, pin: Pin) -> Json:
    entry: Json = {"type": "command", "command": pin.hook(event)}
    if event in hook.IDLE_EVENTS:
        entry |= {"asyncRewake": True, "timeout": _HOOK_SECONDS}
        # Or else the user sees "Stop hook feedback", and the model "blocking error".
        entry |= {"rewakeSummary": "A party message", "rewakeMessage": "From the party room:"}
    matcher = hook.IDLE_EVENTS.get(event)
    return ({"matcher": matcher} if matcher else {}) | {"hooks": [entry]}


def _codex(pin: Pin | None) -> dict[str, Edit]:
    def server(old: Json | None) -> Json | None:
        _check_ours(old)
        if not pin:
            return None
        return pin.server("codex") | {
            # Or else codex starts it only at the first call, and nothing waits on the relay.
            "required": True,
            # Codex hands a server few variables, and a keyring or a proxy needs these.
            "env_vars": ["DBUS_SESSION_BUS_ADDRESS", "PARTY_JOB", "CODEX_HOME", *NETWORK],
            "tool_timeout_sec": _TOOL_SECONDS,
            "default_tools_approval_mode": "approve",
            # Called from a script, a wait comes back empty every 30 s, and the model must poll.
            "omit_tools_from": ["code_mode", "deferred"],
        }

    return {
        _SERVER_FILES["codex"]: edits.in_toml(("mcp_servers", "party"), server),
        ".agents/skills/party/SKILL.md": _skill(pin),
    }


def _skill(pin: Pin | None) -> Edit:
    def edit(text: str) -> str:
        if text and "# The party room" not in text:
            raise Unfit("it is another skill called party. Rename its folder")
        return skill() if pin else ""

    return edit
