"""What `party serve` was asked to do, and the tier that a job gets under it."""

from collections.abc import Callable
from pathlib import Path
from typing import get_args

from msgspec import Struct

from relay.errors import Refusal
from relay.protocol.events import Job
from runner.harness.base import Options, Tier
from runner.harness.registry import HARNESSES, HarnessSpec
from runner.serve import workspace

_TIERS: tuple[Tier, ...] = get_args(Tier)


class Settings(Struct, frozen=True, kw_only=True):
    harness: Options  # its `access` is the ceiling, and its `party_home` holds the journal
    workspace: Path
    channels: tuple[str, ...]  # none means all of the agent's
    workers: int
    worktree: bool
    session: str | None  # the owner's requests start from a copy of it
    outage_url: str | None
    turn_timeout: float
    approval_wait: float
    takeover: bool
    trust_relay: bool = False
    on_serving: Callable[[str], object] = lambda name: None  # told the agent's name, once awake


def check(settings: Settings) -> None:
    """Refuse what cannot work, before any agent is made."""
    options = settings.harness
    spec = HARNESSES[options.runner]
    if options.access == "read-only" and not spec.sandbox:
        raise Refusal(
            "usage",
            f"--runner {spec.name} runs without a sandbox, so nothing could keep it read-only. "
            f"Leave out --access, or use --runner {_those(lambda one: one.sandbox)}.",
        )
    given = {
        "--model": options.model,
        "--session": settings.session,
        "--mcp-config": options.mcp_config,
        "--allow-host": options.allow_hosts,
        "--allow-read": options.allow_read,
    }
    if unfit := next((f for f, value in given.items() if value and f not in spec.options), None):
        takers = _those(lambda one: unfit in one.options)
        raise Refusal("usage", f"{unfit} is for --runner {takers}, not {spec.name}. Leave it out.")
    if settings.session:
        from runner.harness.model import SESSION_ID

        if not SESSION_ID.fullmatch(settings.session):
            raise Refusal("usage", "--session takes a session's id, a UUID. `/status` shows it.")
    if settings.worktree or settings.workers:
        workspace.check_repository(settings.workspace)


def _those(able: Callable[[HarnessSpec], bool]) -> str:
    return " or ".join(spec.name for spec in HARNESSES.values() if able(spec))


def tier_for(job: Job, ceiling: Tier, *, sandboxed: bool) -> Tier:
    """No relay can raise the ceiling, or get a stranger's request run without a sandbox."""
    if job.level not in _TIERS or (job.level == "read-only" and not sandboxed):
        raise Refusal(
            "forbidden",
            f"This runner cannot run a request at the level '{job.level}'. Its owner can "
            "allow the asker workspace-write.",
        )
    if job.own and job.level == "workspace-write":
        return ceiling
    return _TIERS[min(_TIERS.index(job.level), _TIERS.index(ceiling))]
