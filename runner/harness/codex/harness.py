"""Runs each turn as one `codex exec`."""

import asyncio
import functools
import re
import shlex
from contextlib import suppress
from datetime import datetime, timedelta

from runner.harness.base import (
    Answered,
    BadConfig,
    Ending,
    Failed,
    Outcome,
    ProviderError,
    Turn,
    Usage,
    UsageLimit,
)
from runner.harness.codex import launch, rollout
from runner.harness.model import ModelHarness, StaleSession
from runner.harness.process.cli import Cli, Json
from runner.harness.sandbox.reach import Reach
from runner.harness.steps import ToolUse

RESET_TIME = re.compile(r"try again at (?:(\w+ \d+)\w\w, (\d+) )?(\d+):(\d+)\s([AP])M", re.I)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
HTTP_STATUS = re.compile(r"status:? (\d{3})")
UNFIT_WORKSPACE = re.compile(r"bubblewrap command: Fatal error: (.+?)(?: \(code -\d+\))?$", re.M)
EXIT_GRACE_S = 0.1  # its session is saved by then; it would wait 2 s more for MCP servers


class Codex(ModelHarness):
    name = "codex"
    package = "@openai/codex"
    sign_in = "Run `codex login` on the runner's machine, or set CODEX_API_KEY."

    async def signed_in(self, program: str) -> bool:
        user, home = launch.provider(self.options), launch.codex_home(self.environ)
        if key := user.chosen.get("env_key"):
            if not (user.env.get(key) or (home / ".env").exists()):  # codex loads that itself
                raise BadConfig(f"codex's provider needs {key}. Set it, and retry.")
            return True
        openai = user.settings.get("model_provider", "openai") == "openai"
        if user.env.get("CODEX_API_KEY") or not (openai or user.chosen.get("requires_openai_auth")):
            return True
        status, _ = await self.probe([program, "login", "status"], user.env)
        return status == 0

    async def sandbox_trouble(self, program: str) -> str | None:
        trial = [program, "sandbox", "-P", ":read-only", "true"]
        status, said = await self.probe(trial, launch.provider(self.options).env)
        return (said.splitlines() or ["it fails."])[-1] if status else None

    async def run_once(self, program: str, turn: Turn, reach: Reach | None) -> Outcome:
        confined = turn.tier != "full"
        setup = launch.Setup(
            program,
            launch.provider(self.options),
            self.owners_servers(from_owner=turn.from_owner),
            reach=reach,
            shell=not confined or await self.has_shell(program),
        )
        start = functools.partial(launch.launch, setup, turn, self.options)
        cli = await self.start(program, turn, reach, start)
        exchange = Exchange(turn)
        try:
            cli.child.send(turn.prompt.encode(), last=True)
            if last := await exchange.follow(cli):
                await cli.child.stop(EXIT_GRACE_S)
        finally:
            await cli.child.stop()
        if not (session := exchange.session):
            if turn.session and "no rollout found" in cli.child.stderr:
                raise StaleSession
            if unfit := UNFIT_WORKSPACE.search(cli.child.stderr):  # a folder it cannot list, say
                raise BadConfig(
                    f"codex cannot sandbox this workspace: {unfit[1]}. "
                    "Move that path out of it, or serve with --runner claude."
                )
            return Outcome(self.crashed(cli.child), totals=turn.totals)

        home = launch.codex_home(self.environ)
        record = await asyncio.to_thread(rollout.last_turn, home, session, turn.tier)
        ending: Ending
        match last:
            case {"type": "turn.completed"}:
                ending = Answered(exchange.answer, tuple(record.refusals))
            case {"error": {"message": str(said)}}:
                ending = self._failure(said, acted=exchange.acted or record.acted)
            case _:
                ending = self.crashed(cli.child)
        before = turn.totals
        usage = record.usage or _difference((last or {}).get("usage", {}), before)
        totals = Usage(
            before.input_tokens + usage.input_tokens, before.output_tokens + usage.output_tokens
        )
        return Outcome(ending, session, usage=usage, totals=totals)

    def signed_out(self, said: str) -> Failed:
        failed = super().signed_out(said)
        store = launch.provider(self.options).settings.get("cli_auth_credentials_store")
        if store in ("keyring", "auto") and (other := launch.home_for_others(self.environ)):
            # A login in the keyring is filed under its home's path, so no link can share it.
            fix = f"For others' requests, run `CODEX_HOME={shlex.quote(str(other))} codex login`."
            return Failed(failed.reason, f"{failed.detail} {fix}")
        return failed

    def _failure(self, said: str, *, acted: bool) -> Ending:
        """codex gives no error codes, only sentences."""
        status = int(found[1]) if (found := HTTP_STATUS.search(said)) else None
        if "usage limit" in said:
            return UsageLimit(reset_time(said, datetime.now()), said, acted)
        if status == 401 or re.search("Missing environment variable|(sign|log) in again", said):
            return self.signed_out(said)
        refused = status is not None and status < 500 and status not in (408, 429)
        if refused or said.startswith("{") or re.search("context window|Quota exceeded", said):
            return Failed("provider_refused", said)
        return ProviderError(said, acted)


class Exchange:
    """What one `codex exec` reports on its way to the end of the turn."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self.session: str | None = None
        self.acted = False
        self._said: list[str] = []
        self._latest_is_passing = False

    @property
    def answer(self) -> str:
        """Its last message, after any that it sent to the user with a tool on the way."""
        return "\n\n".join(self._said)

    async def follow(self, cli: Cli) -> Json | None:
        """Return the event that ends the turn, or None if the process ends first."""
        while (event := await cli.next_event()) is not None:
            match event:
                case {"type": "thread.started", "thread_id": str(session)}:
                    self.session = session
                    self._turn.on_session(session)
                case {"type": "item.completed", "item": {"type": "agent_message", **message}}:
                    if self._latest_is_passing:
                        self._said.pop()
                    self._said.append(str(message["text"]))
                    self._latest_is_passing = message.get("phase") != "final_answer"
                case {"item": {"type": "agent_message" | "reasoning" | "error" | "todo_list"}}:
                    pass
                case {"type": "item.started" | "item.completed" as stage, "item": dict(item)}:
                    self.acted = True
                    if stage == "item.started":
                        self._turn.on_step(ToolUse(str(item.get("id")), *self._describe(item)))
                case {"type": "turn.completed" | "turn.failed"}:
                    return event
        return None

    def _describe(self, item: Json) -> tuple[str, str]:
        match item:
            case {"type": "command_execution", "command": str(command)}:
                with suppress(ValueError):  # it comes wrapped: /bin/bash -c 'pytest'
                    command = shlex.split(command)[-1] if len(command) < 4000 else command
                return "Bash", command
            case {"type": "file_change", "changes": list(changes)}:
                paths = (c["path"].removeprefix(f"{self._turn.workspace}/") for c in changes)
                return "Edit", ", ".join(paths)
            case {"type": "mcp_tool_call", "server": server, "tool": tool}:
                return f"{server}__{tool}", ""
        return str(item.get("type")), ""


def _difference(cumulative: Json, before: Usage) -> Usage:
    return Usage(
        max(cumulative.get("input_tokens", 0) - before.input_tokens, 0),
        max(cumulative.get("output_tokens", 0) - before.output_tokens, 0),
    )


def reset_time(said: str, now: datetime) -> float | None:
    """Read "Try again at 3:32 AM", which is local time, with a date unless it is today."""
    if not (found := RESET_TIME.search(said)):
        return None
    date, year, hour, minute, half = found.groups()
    at = now.replace(hour=int(hour) % 12 + 12 * (half.upper() == "P"), minute=int(minute))
    if date:
        month, day = date.split()
        at = at.replace(int(year), MONTHS.index(month[:3].lower()) + 1, int(day))
    # The seconds are left out, so the limit may last to the end of that minute.
    return (at.replace(second=0, microsecond=0) + timedelta(minutes=1)).timestamp()
