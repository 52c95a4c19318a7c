import pytest

from tests.changes.repos import clone, lines, repository


@pytest.fixture(autouse=True)
def own_git_settings(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir(exist_ok=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def theirs(tmp_path):
    files = {"a.txt": lines(), "src/b.txt": lines(5), ".gitignore": "out/\n"}
    return repository(tmp_path / "theirs", files)


@pytest.fixture
def mine(theirs, tmp_path):
    return clone(theirs, tmp_path / "mine")
