"""Finds the PreToolUse hooks that hold for claude by hand."""

from collections.abc import Mapping
from pathlib import Path

from runner.harness.claude import settings
from runner.harness.hooks import Handler, Hook, projects_files, users_files


def find(workspace: Path, env: Mapping[str, str], served: Path) -> tuple[Hook, ...]:
    """As with rules, those of a worktree and of the served folder both count."""
    user = settings.of_user(env)
    found: dict[tuple[str, Handler], Hook] = {}
    if user.known.disable_all_hooks:
        return ()
    for file in user, *settings.of_project(workspace), *settings.of_project(served):
        for matcher, handler, _ in file.known.hooks.that_can_forbid():
            if file is user:
                hook = Hook(matcher, handler, workspace, (*users_files(file.path, handler, env),))
            else:
                hook = Hook(matcher, handler, file.root, (*projects_files(file.path),))
            found.setdefault((matcher, handler), hook)
    return tuple(found.values())
