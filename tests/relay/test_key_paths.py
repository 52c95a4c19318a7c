"""Each sign-in of an owner's has the paths of their agents' keys as they stand."""

import pytest

from relay.errors import Refusal
from relay.protocol import VERSION
from relay.protocol.frames import Frame, decode_reply, encode
from relay.protocol.members import RemoveMember, Rename, RevokeToken
from relay.protocol.serving import AddWorker
from relay.protocol.session import Hello, new_secret
from tests.relay.simulated import Peer


def test_a_sign_in_follows_every_change(world):
    def paths():
        return Peer(world, world.ann.token).welcome.key_paths

    born_with = f"agent:bob#{world.bob.welcome.me.id}"
    assert paths()["bob"] == [born_with]
    Peer(world).call(Hello(world.bob.token, VERSION, "id/machine:box#1/agent:bob#2"))
    assert paths()["bob"] == [born_with, "machine:box#1/agent:bob#2"]
    world.bob.call(AddWorker(new_secret()))
    assert paths()["bob-worker"] == []
    world.ann.call(RevokeToken(world.bob.token))
    assert paths()["bob"] == [born_with]
    world.ann.call(Rename("rob", agent="bob"))
    assert set(paths()) == {"rob", "rob-worker", "api", "api-tests"}
    world.ann.call(RemoveMember("rob"))
    world.agent(world.ann, "new")
    assert set(paths()) == {"api", "api-tests", "new"}


def test_paths_that_make_no_sense_are_a_refusal(world):
    sent = encode(world.bob.welcome).replace(b'"key_paths":{}', b'"key_paths":[1]')
    welcome = decode_reply(Hello(new_secret(), VERSION), Frame(0, sent))
    with pytest.raises(Refusal, match="makes no sense"):
        assert welcome.key_paths
