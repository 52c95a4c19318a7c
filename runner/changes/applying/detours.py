"""Edits that a later turn undid, such as a scratch file. No review of them all shows those."""

from collections.abc import Sequence

from runner.changes.applying.line_ends import merge_across
from runner.changes.applying.merge import Files, Step, histories
from runner.changes.git import Scratch
from runner.changes.net import net
from runner.changes.patch import FileDiff, visible


def passed_over(
    scratch: Scratch, files: Files, patches: Sequence[Step], reverse: bool
) -> list[Step]:
    """`patches` without the detours that conflict, unless the user has followed one part way."""
    needless = {
        id(file)
        for history in histories(patches)
        if not net(history)
        and not was_taken(scratch, files, history[0])
        and merge_across(scratch, files, [history], reverse).conflicts
        for file in history
    }
    return [[file for file in one if id(file) not in needless] for one in patches]


def was_taken(scratch: Scratch, files: Files, edit: FileDiff) -> bool:
    """The file may have been edited since, so most of the edit's lines decide."""
    if not edit.new_path or edit.status == "renamed":
        return edit.old_path not in files
    if not (entry := files.get(edit.path)):
        return False
    has = set(map(visible, scratch.contents([entry[1]])[entry[1]].splitlines()))
    changed = [line for hunk in edit.hunks for line in hunk.lines if line.kind != " "]
    return 2 * sum((line.text in has) == (line.kind == "+") for line in changed) > len(changed)
