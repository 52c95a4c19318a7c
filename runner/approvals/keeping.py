"""The rule that an approval would leave behind, if its call is one that can be kept."""

import re
from collections.abc import Sequence
from pathlib import Path

from relay import kept
from runner.approvals import commands
from runner.harness.base import ToolCall

HOST = re.compile(r"[a-z0-9_.:-]{1,180}")
# A package manager needs all of these at once, so they make one question.
HOST_GROUPS = (
    ("pypi.org", "files.pythonhosted.org"),
    ("registry.npmjs.org", "registry.yarnpkg.com"),
    ("index.crates.io", "static.crates.io"),
    ("proxy.golang.org", "sum.golang.org"),
    ("rubygems.org", "index.rubygems.org"),
    ("repo.maven.apache.org", "repo1.maven.org"),
)


def hosts_with(host: str) -> tuple[str, ...]:
    return next((group for group in HOST_GROUPS if host in group), (host,))


def rule_for(call: ToolCall, workspace: Path, writable: Sequence[Path]) -> str | None:
    """Ask at each use: what a command would run can change. It may run git, and so block.

    `writable` is where else than in the workspace a turn can leave files.
    """
    if call.by_rule:
        return None
    if call.kind == "host" and HOST.fullmatch(call.subject):
        return kept.for_hosts(hosts_with(call.subject))
    if call.kind != "command" or call.arguments or not kept.fits(call.subject):
        return None
    if not call.outside:
        return kept.for_command(call.subject, outside=False)
    root = workspace.resolve()
    places = [root, *(folder.resolve() for folder in writable)]
    if call.folder and call.folder.resolve() == root and commands.is_fixed(call.subject, places):
        return kept.for_command(call.subject, outside=True)
    return None
