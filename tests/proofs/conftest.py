import pytest

from tests.agent_clis import cli_env, mock  # noqa: F401
from tests.proofs.liar import Liar
from tests.serve.machines import Machine


@pytest.fixture
async def liar(relay):
    async with Liar(relay) as one:
        yield one


@pytest.fixture
async def machines(tmp_path, liar):
    """Makes a machine that reaches the room only through the liar. Without a token it is empty."""
    made = []

    async def machine(token=None, **env):
        made.append(one := Machine(tmp_path / f"machine-{len(made)}", **env))
        return await one.sign_in(liar.url, token) if token else one

    yield machine
    for one in made:
        await one.close()
        print(*(served.log for served in one.runners), sep="\n")  # shown after a failure


@pytest.fixture
def ann(team):
    return team.ann
