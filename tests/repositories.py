"""Repositories as people have them. Each maker fills a folder, and returns the one to serve."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.agent_clis import go_without
from tests.harness.conftest import put

IDENTITY = "[user]\nname = Ann\nemail = ann@example.org\n[init]\ndefaultBranch = main\n"
LISTENS = """\
import asyncio, http.server, multiprocessing, threading, urllib.request

http.server.SimpleHTTPRequestHandler.log_message = lambda *_: None
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
page = lambda: urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}").status
with multiprocessing.Semaphore():
    print("status", asyncio.run(asyncio.to_thread(page)))
"""


def need(program, env):
    if not shutil.which(program, path=env["PATH"]):
        go_without(f"{program} is not installed")


class Git:
    """git by hand, for someone whose home is that of `env`."""

    def __init__(self, env):
        self.env = env
        self.config = put(Path(env["HOME"], ".gitconfig"), IDENTITY)

    def __call__(self, folder, *args):
        command = ["git", "-C", folder, *args]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, folder, files, message="work"):
        """Starts the repository if there is none. A file whose text is None is removed."""
        for name, text in files.items():
            (folder / name).unlink() if text is None else put(folder / name, text)
        if not (folder / ".git").exists():
            self(folder, "init", "-q")
        self(folder, "add", "-A")
        self(folder, "commit", "-qm", message)
        return folder


def monorepo(top, git):
    git.commit(top, {"apps/web/index.js": "console.log(require('greet'))", "lib/a.js": "is-lib"})
    git.commit(top, {".gitignore": "node_modules\n"})
    put(top / "node_modules/greet/index.js", "module.exports = 'hoisted'")
    return top / "apps/web"


def with_submodule(top, git):
    library = git.commit(top.with_name(f"{top.name}-library"), {"lib.txt": "one\n"})
    git.commit(top, {"README": "hello\n"})
    git(top, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "vendor/lib")
    return git.commit(top, {})


def submodule(top, git):
    return with_submodule(top, git) / "vendor/lib"


def lfs(top, git):
    need("git-lfs", git.env)
    git(git.config.parent, "lfs", "install", "--skip-repo")
    tracked = "*.bin filter=lfs diff=lfs merge=lfs -text\n"
    return git.commit(top, {".gitattributes": tracked, "model.bin": "x" * 300_000})


def lfs_worktree(top, git):
    git(lfs(top, git), "worktree", "add", "-q", tree := top.with_name(f"{top.name}-tree"))
    return tree


def python_project(top, git):
    git.commit(top, {"check.py": LISTENS, ".gitignore": ".venv\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", top / ".venv"], check=True)
    return top


def node_project(top, git):
    package = '{"name": "app", "version": "1.0.0", "scripts": {"test": "check"}}'
    git.commit(top, {"package.json": package, ".gitignore": "node_modules\n"})
    put(top / "node_modules/check/cli.js", "#!/usr/bin/env node\nconsole.log('passed')", 0o755)
    (top / "node_modules/.bin").mkdir()
    (top / "node_modules/.bin/check").symlink_to("../check/cli.js")
    return top


def go_project(top, git):
    need("go", git.env)
    main = 'package main\n\nfunc main() { println("built") }\n'
    return git.commit(top, {"go.mod": "module app\n\ngo 1.19\n", "main.go": main})
