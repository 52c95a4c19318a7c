"""A machine of an owner's that does not have their key."""

from tests.proofs.test_linking import party, plain, says


async def test_a_machine_without_the_key_spoils_no_proof_and_says_what_it_cannot_prove(
    relay, team, ann, machines
):
    laptop, unlinked = await machines(ann.token), await machines(plain(ann))
    await relay.human("zed")
    await says(laptop, "allow", "zed", "bob", "--access", "workspace-write")

    refused = await party(unlinked, "key", "confirm", "--yes")

    assert refused.status == 1 and "party invite --self" in refused.err
    assert "zed" not in (await party(laptop, "key", "confirm")).out
    assert "party key confirm" in (await party(unlinked, "allow", "zed", "bob")).err
    assert "zed" in await says(laptop, "key", "confirm", "--yes")
    assert (await party(laptop, "allow", "zed", "bob")).err == ""
