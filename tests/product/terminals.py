"""Several people's machines, each with its own home, project, `claude` and `codex`."""

import contextlib
import json
import os
import socket
import subprocess
import sys

from tests.agent_clis import clean_environment
from tests.party import Party


def free_port():
    """A connection that has just ended keeps it for a minute from those who take any port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        with socket.create_connection(address := probe.getsockname()):
            probe.accept()[0].close()
        return address[1]


class Terminal(Party):
    """Its commands run in a git project."""

    def __init__(self, root, mock):
        env = clean_environment(mock, root)
        env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env["PATH"]])
        super().__init__(root, **env)
        self.root = root / "project"
        self.root.mkdir()
        (self.root / "README").write_text("A shop.\n")
        identity = "-c", "user.name=Ann", "-c", "user.email=ann@example.org"
        for words in ("init", "-q"), ("add", "README"), (*identity, "commit", "-qm", "Begin"):
            subprocess.run(["git", *words], cwd=self.root, env=self.env, check=True)

    def relay(self, *words):
        """Start one, and return its process and what it printed."""
        process = self.start("relay", *words)
        line = process.stdout.readline()
        assert line, process.stderr.read()
        return process, json.loads(line)

    def serve(self, *words):
        """Returns once it is wakeable."""
        process, log = self.start("serve", *words), ""
        while " is serving " not in log:
            line = process.stderr.readline()
            assert line, log
            log += line
        return process


class Terminals(contextlib.ExitStack):
    def __init__(self, folder, mock):
        super().__init__()
        self._folder, self._mock, self._open = folder, mock, {}

    def __getitem__(self, name):
        if name not in self._open:
            root = self._folder / name.replace(" ", "-")
            self._open[name] = self.enter_context(Terminal(root, self._mock))
        return self._open[name]
