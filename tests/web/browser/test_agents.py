from playwright.sync_api import expect

from relay.proofs import claims
from relay.protocol.machines import Describe
from relay.protocol.proofs import ListRules
from relay.protocol.serving import Serve
from tests.web.chromium import PHONE


def test_an_agents_place_is_shown_and_its_model_is_set(scene, visit):
    bob = scene.agent("bob")
    bob.call(Serve("home", "one", "box", sandboxed=False))
    takes = {"model": [], "effort": ["low", "high"]}
    bob.call(Describe("gemini", "pro", "", "box", "~/<b>shop", "main", takes))
    page = visit(PHONE, "/c/general/people")
    row = page.locator("#scroller .member", has_text="bob")
    expect(row).to_contain_text("unsandboxed · gemini · pro")
    expect(row).to_contain_text("box:~/<b>shop on main")
    page.get_by_label("Model of bob").click()
    page.get_by_placeholder("pro").fill("flash")
    scene.agent("other")  # the list changes meanwhile
    expect(page.locator("#scroller")).to_contain_text("other")
    page.get_by_label("Effort").select_option("high")
    page.get_by_role("button", name="Set", exact=True).click()
    expect(page.get_by_placeholder("pro")).to_have_count(0)
    proved = (claims.read(rule.proof).claim for rule in scene.ann.call(ListRules("bob")))
    assert {(*one.subjects, one.value) for one in proved} == {
        ("set:model", "flash"),
        ("set:effort", "high"),
    }
