import gc
import signal

import pytest

from tests.support import RelayProcess, Team


def pytest_configure():
    """Under nohup, every process that a test starts would ignore the hang-ups that it sends."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_collection_finish():
    """Going through all that is imported would stall the proxies and clients in this process."""
    gc.freeze()


@pytest.fixture
async def relay(tmp_path):
    """A real relay process on a free loopback port, with no rate limit."""
    async with RelayProcess(tmp_path / "relay-data") as process:
        yield process


@pytest.fixture
async def team(relay):
    """The admin `ann` and her agents `bob`, `api` and `api-tests`, all in #general of acme."""
    return await Team.gather(relay)
