"""A sandbox of our own, for a program that may look at some folders and change nothing."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct


class View(Struct, frozen=True):
    """Each of these wins over the one before."""

    shown: Sequence[Path]
    hidden: Sequence[Path]
    shown_anyway: Sequence[Path]


def wrapper(view: View, scratch: Path, home: Path, safe_path: str) -> list[str]:
    """The words before a command. It has no network, and what it writes is thrown away."""
    if sys.platform == "darwin":
        return ["/usr/bin/sandbox-exec", "-p", seatbelt_profile(view, scratch)]
    if not (bwrap := shutil.which("bwrap", path=safe_path)):
        raise FileNotFoundError("bwrap is not on PATH")
    words = [bwrap, "--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    words += ["--proc", "/proc", "--dev", "/dev", "--dir", "/tmp", "--dir", str(scratch)]
    for name in ".claude", ".codex":  # where hooks like to log
        words += ["--dir", str(home / name)]
    words += _bound(view.shown)
    for path in map(os.path.realpath, filter(os.path.exists, view.hidden)):
        words += ["--tmpfs", path] if os.path.isdir(path) else ["--ro-bind", os.devnull, path]
    return [*words, *_bound(view.shown_anyway), "--"]


def seatbelt_profile(view: View, scratch: Path) -> str:
    def rules(verdict: str, paths: Iterable[Path]) -> list[str]:
        names = (json.dumps(os.path.realpath(path), ensure_ascii=False) for path in paths)
        return [f"({verdict} (subpath {name}))" for name in names]

    lines = [
        "(version 1)",
        "(deny default)",
        "(allow process-exec process-fork sysctl-read file-read-metadata)",
        "(allow signal (target same-sandbox))",
        '(allow file-read* (literal "/"))',
        *rules("allow file-read*", view.shown),
        *rules("deny file-read*", view.hidden),
        *rules("allow file-read*", view.shown_anyway),
        *rules("allow file-read* file-write*", [scratch, Path(os.devnull)]),
    ]
    return "\n".join(lines)


def _bound(paths: Iterable[Path]) -> list[str]:
    return [word for path in paths for word in ("--ro-bind-try", str(path), str(path))]
