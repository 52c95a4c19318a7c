"""The manual's commands run, its links lead somewhere, and its generated pages are current."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import trustme

from scripts import protocol_reference
from tests.product.terminals import free_port
from tests.support import PATIENCE

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RECIPES = "docs/how-to/recipes.md"


def blocks(page, language, start="", end=None):
    """Those between two headings, if they are given."""
    text = (ROOT / page).read_text()
    text = text[text.index(start) : end and text.index(end)]
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


class Reader:
    """Types what a page shows, with this test's own addresses in place of the examples."""

    def __init__(self, terminals):
        self.terminals = terminals
        port = free_port()
        self.stand_ins = {
            "wss://relay.example:7447": f"wss://127.0.0.1:{port}",
            "0.0.0.0:7447": f"0.0.0.0:{port} --allow-webhook 127.0.0.1",
            "https://ntfy.example": f"http://127.0.0.1:{port}",
        }
        self.stand_ins["claude-shop"] = "claude-project"
        self.printed = {}

    def follow(self, block):
        machine = re.match(r"(?:# on ([^,\n]*))?", block)[1] or "this machine"
        for line in block.splitlines():
            if line.startswith("party "):
                self.printed[line] = self.type(self.terminals[machine], line)

    def own(self, text):
        for example, own in self.stand_ins.items():
            text = text.replace(example, own)
        return text

    def script(self, machine, text, **env):
        terminal = self.terminals[machine]
        options = {"cwd": terminal.root, "capture_output": True, "text": True, "timeout": PATIENCE}
        return subprocess.run(["sh", "-c", self.own(text)], env=terminal.env | env, **options)

    def type(self, terminal, line):
        _, command, *words = shlex.split(self.own(line).removesuffix(" &"))
        if command == "serve":
            return terminal.start(command, *words) if line.endswith("&") else terminal.serve(*words)
        output = json.dumps(terminal.relay(*words)[1]) if command == "relay" else None
        output = output or terminal(command, *words)
        if link := re.search(r"wss?://[^\s\"]+/join/\w+", output):
            self.stand_ins["LINK"] = link[0]
        return output


def test_the_readmes_commands_get_an_answer(terminals):
    reader = Reader(terminals)
    for block in blocks("README.md", "sh"):
        reader.follow(block)
    assert "ok" in reader.printed["party ask '@claude what does this project do?'"]


def test_the_recipes_work_in_order(terminals):
    reader = Reader(terminals)
    for block in blocks(RECIPES, "sh", end="## Claude writes"):
        reader.follow(block)
    asked = [output for line, output in reader.printed.items() if line.startswith("party ask")]
    assert [output.count("ok") for output in asked] == [1, 2, 1]
    assert asked[1].count("on branch") == 2
    assert "why does your API answer 502?" in reader.printed["party decision list"]


def test_the_recipes_for_a_linked_machine_a_timer_and_ci_work(terminals, mock):
    reader, laptop = Reader(terminals), terminals["your laptop"]
    *linking, reviewing = blocks(RECIPES, "sh", "## Claude writes", "## A nightly")
    for block in *blocks(RECIPES, "sh")[:2], *linking:
        reader.follow(block)
    serve, write, review, apply = reviewing.splitlines()[1:]
    reader.type(laptop, serve)
    mock.unscripted = "[[steps run echo healthy > health.txt ;; say added]]"
    reader.type(laptop, write)
    reader.stand_ins["SEQ"] = str(laptop.all("history")[-1]["seq"])
    mock.unscripted = "[[say looks right]]"
    assert "looks right" in reader.type(laptop, review)
    assert mock.requests[-1]["path"].endswith("/responses")
    assert ".patch" in json.dumps(mock.requests[-1]["body"]["input"][-1])
    reader.type(laptop, apply)
    assert (laptop.root / "health.txt").read_text() == "healthy\n"

    timer, ci, job = blocks(RECIPES, "sh", "## A nightly")
    reader.follow(timer)
    (entry,) = blocks(RECIPES, "crontab")
    for _ in range(2):
        night = reader.script("box", entry.split(maxsplit=5)[5].replace(r"\%", "%"))
        assert night.returncode == 0, night.stderr
    (nightly,) = [one for one in laptop.all("history") if one["from"] == "timer@acme"]
    laptop("log", nightly["seq"], "--follow")
    assert laptop.one("why", nightly["seq"])["state"] == "replied"

    reader.follow(ci)
    token = reader.printed["party agent token ci"].strip()
    url = json.loads(reader.printed["party whoami --as ci --json"])["url"]
    commit = "echo more >> README; git -c user.name=A -c user.email=a@example.org commit -qam More"
    assert reader.script("the CI runner", commit).returncode == 0
    for verdict, status in ("PASS", 0), ("No PASS for this. FAIL", 1):
        mock.unscripted = f"[[say {verdict}]]"
        done = reader.script("the CI runner", job, PARTY_TOKEN=token, PARTY_URL=url)
        assert done.returncode == status and done.stdout.endswith(f"\n{verdict}\n"), done.stderr


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
def test_the_nginx_configuration_carries_a_relay(terminals, tmp_path):
    authority, port = trustme.CA(), free_port()
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "fullchain.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    vps, laptop = terminals["vps"], terminals["laptop"]
    laptop.env["SSL_CERT_FILE"] = str(tmp_path / "ca.pem")
    _, printed = vps.relay("--listen", "127.0.0.1:0", "--url", f"wss://127.0.0.1:{port}/party")
    inner = json.loads((vps.home / "relay" / "relay.json").read_text())["port"]

    (server,) = blocks("docs/how-to/relay.md", "nginx")
    server = server.replace("443", f"127.0.0.1:{port}").replace(":7447", f":{inner}")
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    temporary = "".join(f"{kind}_temp_path {tmp_path};" for kind in kinds)
    (tmp_path / "nginx.conf").write_text(
        "daemon off; error_log stderr notice; pid nginx.pid; events {}"
        f"http {{ access_log off; {temporary} {server.replace('/etc/ssl/relay', str(tmp_path))} }}"
    )
    command = "nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as nginx:
        try:
            assert any("start worker process" in line for line in nginx.stderr)
            laptop("join", printed["invite"], "--name", "ann")
            assert laptop.one("send", "through nginx")["seq"] == 1
            assert laptop.one("invite")["invite"].startswith(f"wss://127.0.0.1:{port}/party/join/")
        finally:
            nginx.terminate()


def test_the_protocol_reference_is_current():
    assert protocol_reference.PAGE.read_text() == protocol_reference.page(), "run `make docs`"


def test_every_test_that_a_page_names_exists():
    source = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = {name for page in PAGES for name in re.findall(r"`(test_\w+)`", page.read_text())}
    assert len(named) >= 9
    assert {name for name in named if f"def {name}(" not in source} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
