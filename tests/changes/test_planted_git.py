import os

import pytest

from relay.errors import Refusal
from runner.changes import git
from tests.harness.conftest import put


def test_a_folder_with_no_repository_does_not_supply_git_either(tmp_path, monkeypatch):
    planted = put(tmp_path / "work/.venv/bin/git", f"#!/bin/sh\ntouch {tmp_path}/ran\n", 0o755)
    monkeypatch.setenv("PATH", str(planted.parent), prepend=os.pathsep)
    with pytest.raises(Refusal):
        git.find(tmp_path / "work")
    assert not (tmp_path / "ran").exists()
