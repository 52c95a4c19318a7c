import os
import time

import pytest

from tests.tui.seat import machine_for, seated


@pytest.fixture(autouse=True)
def own_surroundings(tmp_path):
    """No test sees the developer's home, keyring, zone or terminal."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("PARTY_", "XDG_", "TMUX", "NO_COLOR")):
                patch.delenv(name)
        (tmp_path / "user").mkdir()
        patch.setenv("HOME", str(tmp_path / "user"))
        patch.setenv("PARTY_KEYRING", "off")
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def machine(tmp_path, team):
    machine = machine_for(tmp_path / "home", team.relay, team.ann)
    machine.checkout = tmp_path  # no test applies a change to the project's own checkout
    return machine


@pytest.fixture
def screen(machine):
    """`async with screen() as ann:` opens the screen as ann."""
    return lambda *size, **options: seated(machine, *size, **options)
