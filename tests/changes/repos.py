"""Real repositories, and a turn's change taken from one."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from runner.changes import change
from runner.changes.applying import apply
from runner.changes.snapshot import Snapshot


def git(folder, *words, data=None):
    who = "-c", "user.name=Tester", "-c", "user.email=tester@example.org"
    command = ["git", "-C", folder, "-c", "gc.auto=0", *who, *words]
    done = subprocess.run(command, input=data, capture_output=True)
    assert not done.returncode, done.stderr
    return os.fsdecode(done.stdout).strip()


def write(folder, files):
    """Bytes or text, `("x", bytes)` for a program, `("link", target)`, or None to delete."""
    for name, content in files.items():
        path = Path(folder, name)
        if path.is_symlink() or path.is_file():
            path.unlink()
        if content is None:
            continue
        if path.is_dir():
            shutil.rmtree(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        kind, content = content if isinstance(content, tuple) else ("", content)
        if kind == "link":
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            path.chmod(0o755 if kind else 0o644)


def commit(folder, message="Work", files=None):
    write(folder, files or {})
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", message)


def repository(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q", "-b", "main", "--template=")
    commit(folder, "Begin", files)
    return folder


def clone(source, target):
    who = "-c", "user.name=Reader", "-c", "user.email=reader@example.org"
    git(source, "clone", "-q", "--template=", *who, ".", target)
    return target


def tree(folder):
    found = {}
    for above, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for name in {*files, *folders} - {".git"}:
            path = Path(above, name)
            key = str(path.relative_to(folder))
            if path.is_symlink():
                found[key] = "link", os.readlink(path)
            elif path.is_file():
                runs = path.stat().st_mode & 0o100
                found[key] = ("x", path.read_bytes()) if runs else path.read_bytes()
    return found


def turn(folder, work):
    """The change that `work` makes, as another machine would get it."""
    with tempfile.TemporaryDirectory() as scratch:
        Snapshot.take(folder, Path(scratch))
        work() if callable(work) else write(folder, work)
        return change.decode(Snapshot.load(Path(scratch)).change().encode())


def applied(changes, folder, **how):
    with apply.plan(changes if isinstance(changes, list) else [changes], folder, **how) as plan:
        return plan.carry_out()


def lines(count=30, **changed):
    return "".join(f"{changed.get(f'l{n}', f'line {n}')}\n" for n in range(1, count + 1)).encode()
