import os
import re
import subprocess
from importlib.resources import files

from playwright.sync_api import expect

from relay.protocol.channels import CreateChannel
from relay.protocol.decisions import AskOwner, ListDecisions
from relay.protocol.work import Why
from tests.web.chromium import DESKTOP, PHONE

UNLABELLED = """() => [...document.querySelectorAll("a, button, input, textarea, select, img")]
    .filter((node) => node.checkVisibility())
    .filter((node) => !(node.textContent.trim() || node.ariaLabel || node.alt
        || node.labels?.length || node.querySelector("img")))
    .map((node) => node.outerHTML)"""
OVERFLOWS = "scroller.scrollWidth > scroller.clientWidth || document.body.scrollWidth > innerWidth"


def test_on_a_phone_one_pairs_asks_an_agent_and_decides(scene, visit):
    scene.runner("echo", "echo pong")
    scene.agent("bob").call(AskOwner("general", "Ship it?", ["Now", "Later"]))
    page = visit(PHONE, "/pair")
    page.get_by_role("button", name="Later").tap()
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    assert scene.ann.call(ListDecisions(all=True))[0].answer == "Later"
    assert page.evaluate("document.cookie") == ""
    page.get_by_label("Menu").tap()
    page.locator("#nav").get_by_role("link", name="general").tap()
    page.locator("#text").fill("@ec")
    page.locator("#offers button").tap()
    page.keyboard.type("ping")
    expect(page.locator("#wakes")).to_have_text("wakes echo")
    page.reload()
    expect(page.locator("#text")).to_have_value("@echo ping")
    page.get_by_label("Send").tap()
    expect(page.locator(".fate")).to_contain_text("answered")
    expect(page.locator("#replying")).to_contain_text("Goes on with echo: pong")
    page.locator(".message", has_text="ping").first.locator("header").tap()
    page.locator("[data-picked]").get_by_label("Thread").tap()
    expect(page.locator(".message")).to_have_count(2)
    page.go_back()
    expect(page.locator("#main")).to_contain_text("Ship it?")


def test_every_view_fits_a_phone_and_names_its_controls(scene, visit):
    scene.agent("b" * 32).call(AskOwner("general", "x" * 300, ["y" * 200]))
    scene.say(scene.ann, f"@{'b' * 32} {'w' * 400}\n```\n{'c' * 400}\n```", contract=True)
    scene.say(scene.raj, "@ann\n| a | b |\n| - | - |\n" + f"| {'t' * 90} | {'u' * 90} |")
    page = visit(PHONE)
    page.wait_for_selector("#stage")
    views = "", "/work", "/people", "/charter", "/search?q=w", "/thread/2"
    for path in "/", "/digest", "/settings", *(f"/c/general{view}" for view in views):
        page.goto(scene.url + path)
        page.wait_for_function("() => link.isOpen")  # until then it is an empty frame
        assert not page.evaluate(OVERFLOWS), path
        assert page.evaluate(UNLABELLED) == [], path


def test_on_a_desktop_the_keyboard_does_it_all_and_a_refused_message_comes_back(scene, visit):
    scene.agent("bob"), scene.agent("bea")
    scene.ann.call(CreateChannel("other"))
    page = visit(DESKTOP, "/c/general")
    text = page.locator("#text")
    expect(text).to_be_focused()
    page.keyboard.type("@b")
    expect(page.locator("#offers button")).to_have_count(2)
    for key in "ArrowDown", "Enter", "a", "Shift+Enter", "b", "Enter":
        page.keyboard.press(key)
    expect(page.locator(".fate")).to_contain_text("bob")
    assert scene.said()[-1].body == "@bob a\nb"
    page.get_by_role("button", name="Cancel").press("Enter")
    page.get_by_role("button", name="Yes").press("Enter")
    expect(page.locator(".fate")).to_contain_text("cancelled")
    text.fill("use @media here")
    text.press("Enter")
    expect(page.locator("#refused")).to_contain_text("Nobody in")
    page.get_by_role("link", name="other").press("Enter")
    expect(text).to_have_value("")
    page.go_back()
    expect(text).to_have_value("use @media here")
    page.get_by_role("button", name="Send as text").press("Enter")
    expect(page.locator("#main")).to_contain_text("use @media here")


def test_a_photo_shows_inline_and_nothing_else_is_fetched_or_run(scene, visit):
    page, asked = visit(DESKTOP, "/c/general"), []
    page.on("request", lambda request: asked.append(request.url))
    scene.say(scene.raj, f"![x]({scene.url}/remote.png) <img src=/remote.png onerror=alert(1)>")
    photo = (files("party_tui.web") / "static" / "icon-192.png").read_bytes()
    chosen = [("photo.png", photo), ("page.html", b"<script>alert(1)</script>"), ("no.txt", b"")]
    expect(page.locator("#text")).to_be_visible()
    page.locator("#picker").set_input_files(
        [{"name": name, "mimeType": "text/html", "buffer": data} for name, data in chosen]
    )
    page.get_by_label("Remove no.txt").click()
    expect(page.locator("#attached button")).to_have_count(2)
    page.get_by_label("Send").click()
    expect(page.get_by_alt_text("photo.png")).to_have_js_property("naturalWidth", 192)
    with page.expect_download() as download:
        page.get_by_role("link", name="page.html").click()
    assert download.value.suggested_filename == "page.html"
    assert not [url for url in asked if "remote" in url]
    assert len(scene.said()[-1].attachments) == 2


def test_reading_back_loads_history_and_new_messages_move_nothing(scene, visit):
    for number in range(150):
        scene.say(scene.raj, f"line {number}.")
    page = visit(DESKTOP, "/c/general")
    expect(page.get_by_text("line 149.")).to_be_in_viewport()
    page.get_by_text("line 52.").scroll_into_view_if_needed()
    expect(page.get_by_text("line 0.")).to_be_attached()
    expect(page.get_by_text("line 52.")).to_be_in_viewport()
    top = page.get_by_text("line 52.").bounding_box()["y"]
    scene.say(scene.raj, "the newest")
    expect(page.get_by_text("the newest", exact=True)).to_be_attached()
    assert abs(page.get_by_text("line 52.").bounding_box()["y"] - top) <= 1
    expect(page.locator("#nav .unread")).to_be_visible()
    page.get_by_label("Go to the newest").click()
    expect(page.locator("#nav .unread")).to_have_count(0)


def test_lines_of_a_change_are_chosen_and_commented_on(scene, visit):
    (shop := scene.root / "shop").mkdir()
    subprocess.run(["git", "init", "-q", shop], env=scene.party.env, check=True)
    os.mkfifo(gate := scene.root / "gate")
    scene.runner("fixer", f"echo counting >&2; read x < {gate}; seq 5 > n.txt; echo done", shop)
    scene.say(scene.ann, "@fixer count")
    page = visit(PHONE, "/c/general")
    page.locator(".tail", has_text="counting").tap()
    expect(page.get_by_placeholder("Steer fixer")).to_be_visible()
    gate.write_text("\n")
    page.get_by_role("link", name="1 file +5").tap()
    page.get_by_label("Comment on line 2").tap()
    page.keyboard.type("too many")
    page.get_by_label("Comment on line 4").tap()
    page.reload()
    expect(page.get_by_role("textbox", name="Comment")).to_have_value("too many")
    expect(page.locator(".line[data-picked]")).to_have_count(3)
    assert not page.evaluate(OVERFLOWS) and page.evaluate(UNLABELLED) == []
    page.get_by_role("button", name="Add the comment").tap()
    page.get_by_role("button", name="Send to fixer").tap()
    expect(page.locator("#main")).to_contain_text("n.txt:2-4: too many")


def test_a_change_in_a_worktree_fits_on_one_line_of_a_phone(scene, visit):
    (shop := scene.root / "shop").mkdir()
    git = "git", "-c", "user.name=Ann", "-c", "user.email=ann@example.org"
    for words in ["init", "-q"], ["commit", "-qm", "Start", "--allow-empty"]:
        subprocess.run([*git, *words], cwd=shop, env=scene.party.env, check=True)
    scene.runner("patient-fixer", "seq 5 > n.txt; echo done", shop, "--worktree")
    scene.say(scene.ann, "@patient-fixer count")
    page = visit(PHONE, "/c/general")
    card = page.get_by_role("link", name="1 file +5")
    expect(card).to_contain_text("in worktree")
    assert card.evaluate("card => card.offsetHeight") < 50 and not page.evaluate(OVERFLOWS)


def test_a_guest_types_a_code_chooses_a_name_and_signs_out(scene, visit):
    code = scene.pair_link("--invite", scene.invite("globex")).partition("#")[2]
    page = visit(PHONE, link=scene.url)
    page.get_by_label("Your code").fill("nope")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("wrong, used or out of date")
    page.get_by_label("Your code").fill(code.lower())
    page.keyboard.press("Enter")
    page.get_by_label("Choose the name").fill("sam")
    page.keyboard.press("Enter")
    expect(page).to_have_title(re.compile("Needs you"))
    page.goto(f"{scene.url}/c/general")
    page.locator("#text").fill("a private draft")
    page.goto(scene.link)
    expect(page.get_by_text("was signed in before")).to_be_visible()
    page.goto(f"{scene.url}/settings")
    page.get_by_role("button", name="Sign out").tap()
    page.get_by_role("button", name="Yes").tap()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0


def test_approving_a_guest_lets_them_write_only_if_the_box_is_ticked(scene, visit):
    scene.agent("bob")
    sam, page = scene.join("sam", "globex"), visit(PHONE)
    for level in "read-only", "workspace-write":
        seq = scene.say(sam, f"@bob work at {level}").seq
        page.locator(".card", has_text=f"work at {level}").get_by_label("Let it write").set_checked(
            level != "read-only"
        )
        page.get_by_role("button", name="once").tap()
        expect(page.locator(".decision")).to_have_count(0)
        assert scene.ann.call(Why("general", seq))[0].level == level


def test_two_tabs_share_a_draft_so_that_neither_writes_over_the_others(scene, visit):
    first = visit(DESKTOP, "/c/general")
    second = first.context.new_page()
    second.goto(first.url)
    expect(second.locator("#text")).to_be_visible()
    first.locator("#text").fill("a long thought")
    expect(second.locator("#text")).to_have_value("a long thought")
    second.locator("#text").press("Enter")
    expect(first.locator("#text")).to_have_value("")


def test_half_an_answer_outlasts_a_reload(scene, visit):
    scene.agent("bob").call(AskOwner("general", "Which port?"))
    page = visit(PHONE, "/")
    page.get_by_label("Your answer").fill("eighty")
    page.reload()
    expect(page.get_by_label("Your answer")).to_have_value("eighty")
    page.get_by_role("button", name="Answer", exact=True).tap()
    expect(page.get_by_label("Your answer")).to_have_count(0)
    assert scene.ann.call(ListDecisions(all=True))[0].answer == "eighty"


def test_an_old_search_does_not_come_back_in_a_new_one(visit):
    page = visit(PHONE, "/c/general/search")
    page.get_by_role("searchbox").fill("old words")
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("")
