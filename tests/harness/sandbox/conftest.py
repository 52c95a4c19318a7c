import pytest

from tests.repositories import Git


@pytest.fixture
def git(cli_env):
    return Git(cli_env)
