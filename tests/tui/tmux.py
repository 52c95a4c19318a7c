"""A program in a real terminal: a tmux server of its own."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import eventually

PARTY_TUI = str(Path(sys.executable).with_name("party-tui"))


class Tmux:
    def __init__(self, command, env, size=(160, 48), cwd=None):
        # A socket's path has to be short.
        self._folder = tempfile.TemporaryDirectory(prefix="tmux-")
        self._tmux = ["tmux", "-u", "-f", os.devnull, "-S", f"{self._folder.name}/socket"]
        self._env = {"COLORTERM": "truecolor", "SHELL": "/bin/sh", **env}
        # The shell outlives the program, so that its last screen and status can be read.
        line = f"{shlex.join(map(str, command))}; echo ended $?; read _"
        width, height = size
        self.run(
            *("set", "-g", "status", "off", ";", "set", "-s", "escape-time", "0", ";"),
            *("new-session", "-d", "-x", width, "-y", height, "-c", cwd or env["HOME"], line),
        )

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        self.run("kill-server")
        self._folder.cleanup()

    def run(self, *words):
        command = [*self._tmux, *map(str, words)]
        return subprocess.run(
            command, env=self._env, check=True, capture_output=True
        ).stdout.decode()

    def press(self, *keys):
        self.run("send-keys", *keys)

    def type(self, text):
        self.run("send-keys", "-l", "--", text)

    def resize(self, width, height):
        self.run("resize-window", "-x", width, "-y", height)

    def text(self, *, colours=False):
        return self.run("capture-pane", "-p", *(["-e", "-N"] if colours else []))

    def wait_for(self, *wanted, gone=()):
        def look():
            text = self.text()
            shown = all(each in text for each in wanted) and not any(each in text for each in gone)
            return shown and text

        return eventually(look, lambda: f"waited for {wanted}, without {gone}:\n{self.text()}")
