import pytest

from tests.web.push_service import PushService
from tests.web.scene import Scene


@pytest.fixture
def room(tmp_path):
    """A relay and a home, with no page yet."""
    with Scene(tmp_path) as scene:
        yield scene


@pytest.fixture
def scene(room):
    return room.serve("--allow-push", "127.0.0.1")


@pytest.fixture
def push_service():
    with PushService() as service:
        yield service
