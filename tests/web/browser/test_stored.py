"""What people had written, and not yet sent, under an earlier release."""

import json
import shutil

from playwright.sync_api import expect

from relay.transport import transfer
from tests.web.chromium import DESKTOP
from tests.web.test_stored import EXPECTED, V1

PATCH = b"diff --git a/pay.py b/pay.py\n--- a/pay.py\n+++ b/pay.py\n@@ -1 +1 @@\n-cents\n+minor\n"


def test_drafts_unsent_messages_and_comments_of_format_1_open_whole(scene, visit):
    scene.say(scene.raj, "a patch", files=[scene.raj.run(transfer.upload("pay.patch", PATCH))])
    (comments,) = (V1 / "web" / "drafts").iterdir()
    shutil.copytree(comments, scene.home.path / "web" / "drafts" / scene.identity.slot)
    kept = json.loads((V1 / "browser.json").read_text())
    kept["account"] = json.dumps(scene.identity.slot)
    page = visit(DESKTOP, "/c/general/change/1")
    expect(page.locator(".remark")).to_contain_text("名前 is unclear")
    page.clock.set_fixed_time(EXPECTED["written"])
    page.evaluate("(kept) => void Object.assign(localStorage, kept)", kept)

    page.goto(f"{scene.url}/c/general")
    expect(page.locator("#text")).to_have_value("半分だけ\nwritten")
    expect(page.locator("#replying")).to_contain_text("raj: a patch")
    expect(page.get_by_label("Remove build.log")).to_be_visible()
    expect(page.locator("#main")).to_contain_text("from the train")
    assert [(each.body, each.reply_to) for each in scene.said()[1:]] == [("from the train", 1)]
