"""Keyring backends, chosen with PYTHON_KEYRING_BACKEND."""

import os
import threading
import time
from pathlib import Path

from keyring.backend import KeyringBackend


class Open(KeyringBackend):
    priority = 1

    def _path(self, service, name):
        return Path(os.environ["HOME"], f"keyring-{service}-{name}")

    def get_password(self, service, name):
        path = self._path(service, name)
        return path.read_text() if path.exists() else None

    def set_password(self, service, name, password):
        self._path(service, name).write_text(password)

    def delete_password(self, service, name):
        self._path(service, name).unlink()


class Locked(Open):
    """Waits for ever on a prompt that nobody sees."""

    def _path(self, service, name):
        threading.Event().wait()


class Slow(Open):
    """Keeps a secret at once, but takes its time to say so."""

    seconds = 0.3

    def set_password(self, service, name, password):
        super().set_password(service, name, password)
        time.sleep(self.seconds)

    def delete_password(self, service, name):
        time.sleep(self.seconds)
        super().delete_password(service, name)


class FourSeconds(Slow):
    seconds = 4
