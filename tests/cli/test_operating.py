import json
import plistlib
import shutil
import subprocess

import pytest

from party_tui.launchd import read_variables
from relay import folder
from tests.support import eventually

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="no systemd-analyze")
AWKWARD = 'it\'s 100% "$HOME" \\ ;'


def verify(path):
    done = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert path.name not in done.stderr


def test_a_relays_first_link_makes_an_admin_and_its_absence_exits_4(machine):
    host, ann = machine("host"), machine("ann")
    relay = host.start("relay", "--listen", "127.0.0.1:0", "--org", "acme")
    assert ann.one("join", json.loads(relay.stdout.readline())["invite"])["org"] == "acme"
    assert ann.one("who")["admin"]
    assert host.run("relay", "--json").error == "data_in_use"
    host("relay", "stop")
    assert relay.wait() == 0
    result = ann.run("who", "--json")
    assert (result.status, result.error) == (4, "unreachable")


def test_party_relay_takes_the_place_of_the_one_started_on_demand(ann):
    ann("send", "before")
    watcher = ann.start("watch", "--since", "0")
    asking = ann.start("ask", "@bob there?")
    request = ann.one("watch", "--once", "--as", "bob")
    relay = ann.start("relay", "--listen", "127.0.0.1:0")
    assert "invite" not in json.loads(relay.stdout.readline())
    ann("reply", request["seq"], "after", "--as", "bob")
    assert asking.communicate()[0] == "after\n"
    assert any("after" in line for line in watcher.stdout)
    assert folder.running(ann.home / "relay").pid == relay.pid


def test_missing_local_data_is_named_and_never_replaced_by_an_empty_relay(ann):
    ann("send", "remember me")
    ann("relay", "backup", "backup")
    assert "Quit party-tui" in ann.run("relay", "restore", "backup").err
    ann("relay", "stop")
    (ann.home / "relay").rename(ann.root / "moved")

    result = ann.run("who")
    assert result.status == 4 and "party relay restore" in result.err
    assert "party relay restore" in ann.run("doctor", env={"PATH": str(ann.root)}).out
    assert not (ann.home / "relay").exists()

    assert "Repeat any revocation" in ann.run("relay", "restore", "backup").err
    assert "remember me" in ann("history")


def test_a_home_that_has_lost_its_relay_can_start_afresh(ann):
    ann("relay", "stop")
    shutil.rmtree(ann.home / "relay")
    ann("forget", "ann")
    assert ann.run("init").status == 4
    ann("forget", "bob")
    ann("init")
    assert ann.one("who")["name"] == "ann"


def test_a_backup_is_restored_elsewhere_and_its_admin_recovered(ann, machine):
    ann("send", "remember me")
    ann("relay", "backup", "backup")
    assert ann.run("relay", "restore", "backup").status == 1
    new = machine("new")
    new("relay", "restore", ann.root / "backup")
    new.start("relay", "--listen", "127.0.0.1:0").stdout.readline()
    new("join", new("relay", "invite"), "--name", "ann")
    assert "remember me" in new("history")


def test_a_backup_is_refused_in_an_agents_folder_that_is_no_repository(ann):
    (notes := ann.root / "notes").mkdir()
    ann.start("serve", "--name", "bot", "--runner", "command", "--workspace", notes, "--", "cat")
    eventually(lambda: any(one["folder"] for one in ann.all("who")))

    assert "an agent's folder" in ann.run("relay", "backup", notes / "old.sqlite").err
    assert not list(notes.iterdir())


def test_a_backup_inside_a_repository_must_have_a_name_that_is_hidden(ann):
    subprocess.run(["git", "init", "-q", ann.root / "shop"], check=True)
    refused = ann.run("relay", "backup", "shop/old.sqlite")
    assert refused.status and "starts with relay.backup" in refused.err
    assert [one.name for one in (ann.root / "shop").iterdir()] == [".git"]
    assert "Do not commit it" in ann.run("relay", "backup", "shop/relay.backup-old").err
    assert (ann.root / "shop/relay.backup-old").exists()
    assert "inside a repository" not in ann.run("relay", "backup", "old.sqlite").err


def test_a_backup_does_not_replace_a_link_that_leads_out_of_a_repository(ann):
    subprocess.run(["git", "init", "-q", ann.root / "shop"], check=True)
    (link := ann.root / "shop/old.sqlite").symlink_to(ann.root / "missing")

    refused = ann.run("relay", "backup", link)

    assert refused.status and "is never replaced" in refused.err
    assert link.is_symlink() and not link.exists()
    (ann.root / "loop").symlink_to("loop")
    assert "is never replaced" in ann.run("relay", "backup", "loop").err


@pytest.mark.parametrize("left", [".git", ".git/config.worktree"])
def test_an_empty_git_entry_that_a_sandbox_left_does_not_stop_a_backup(ann, left):
    (ann.root / "kept" / left).parent.mkdir(parents=True)
    (ann.root / "kept" / left).touch()

    done = ann.run("relay", "backup", "kept/old.sqlite")

    assert not done.status and "repository" not in done.err
    assert (ann.root / "kept/old.sqlite").stat().st_size


@needs_systemd
@pytest.mark.parametrize(
    "flags", ["", "--listen 0.0.0.0:443 --cert c.pem --key k.pem", "--data . --org acme"]
)
def test_a_relays_unit_is_valid(machine, flags):
    host = machine("host")
    unit = host.root / "party-relay.service"
    unit.write_text(host("service", "relay", "--", *flags.split()))
    verify(unit)
    assert "Wants=network-online.target\nAfter=network-online.target" in unit.read_text()
    assert "ProtectSystem=strict" in unit.read_text()
    assert "StandardOutput=null\nStandardError=journal" in unit.read_text()  # the invite
    assert ("CAP_NET_BIND_SERVICE" in unit.read_text()) == (":443" in flags)


def test_a_relays_unit_follows_a_renewed_certificate(machine):
    host = machine("host")
    live = host.root / "live.pem"
    live.symlink_to("fullchain1.pem")
    unit = host("service", "relay", "--", "--cert", str(live), "--key", str(live))
    assert f"LoadCredential=cert:{live}\n" in unit
    assert "--cert ${CREDENTIALS_DIRECTORY}/cert" in unit  # %d needs systemd 251
    assert "ProcSubset" not in unit and "Environment=HOME=" in unit


@needs_systemd
def test_a_runners_unit_is_valid_and_carries_the_path_but_no_secret(ann):
    serve = "--runner", "command", "--name", "bob", "--", "echo", AWKWARD
    ann("service", "runner", "--install", "--", *serve, env={"ANTHROPIC_API_KEY": "sk-secret"})
    unit = ann.root / ".config/systemd/user/party-bob.service"
    verify(unit)
    text = unit.read_text()
    assert ann.env["PATH"] in text
    assert r"""echo "it's 100%% \x22$$HOME\x22 \x5c ;""" in text
    assert "sk-secret" not in text
    assert "pty_" not in text


def test_a_launchd_agent_runs_the_same_arguments(ann):
    serve = ["--runner", "command", "--", "echo", AWKWARD]
    agent = plistlib.loads(ann("service", "runner", "--format", "launchd", "--", *serve).encode())
    assert agent["ProgramArguments"][-6:] == ["serve", *serve]
    assert agent["EnvironmentVariables"]["PATH"] == ann.env["PATH"]
    assert ann.run("service", "runner", "--", "--runer", "claude").status == 2


@pytest.mark.parametrize(("format", "stop"), [("systemd", "restart"), ("launchd", "bootout")])
def test_a_service_that_is_installed_again_is_to_be_restarted(ann, format, stop):
    words = "service", "runner", "--install", "--format", format, "--", "--runner", "claude"
    first, again = ann(*words).splitlines()[-1], ann(*words).splitlines()[-1]
    assert f" {stop} " not in first and f" {stop} " in again


@pytest.mark.parametrize("format", ["systemd", "launchd"])
def test_a_runners_service_carries_proxies_and_cas_but_shows_no_password(ann, format):
    env = {"HTTP_PROXY": "http://127.0.0.1:1", "NODE_EXTRA_CA_CERTS": "/etc/corp.pem"}
    secret = {"HTTPS_PROXY": "http://ann:hunter2@127.0.0.1:1"}
    words = "--install", "--format", format, "--", "--runner", "claude"
    (keys := ann.home / "party-claude.env").write_text("\ufeffHTTPS_PROXY=old\r\nKEY=mine")
    text = ann.one("service", "runner", *words[:3], "--json", *words[3:], env=env | secret)["text"]
    assert all(value in text for value in env.values())
    assert "hunter2" not in text
    assert read_variables(keys) == {"KEY": "mine"} | secret and "old" not in keys.read_text()
    assert keys.stat().st_mode & 0o777 == 0o600


def test_a_launchd_agent_reads_its_key_file_and_rests_once_revoked(ann):
    serve = "--name", "bob", "--runner", "command", "--env", "KEY", "--", "printenv", "KEY"
    agent = plistlib.loads(ann("service", "runner", "--format", "launchd", "--", *serve).encode())
    (ann.home / "party-bob.env").write_bytes(b'\xef\xbb\xbfKEY="a $b"\r\n# KEY=old\r\n')
    env = ann.env | agent["EnvironmentVariables"]
    (project := ann.root / "project").mkdir(exist_ok=True)
    with subprocess.Popen(
        agent["ProgramArguments"], env=env, cwd=project, stderr=subprocess.PIPE
    ) as runner:
        try:
            assert ann("ask", "@bob go").strip() == "a $b"
            (token,) = [one for one in ann.all("token", "list") if one["member"].startswith("bob@")]
            ann("revoke", "token", token["id"])
            assert runner.wait(60) == 0  # launchd restarts it after any other status
            assert b"revoked" in runner.stderr.read()
        finally:
            runner.kill()


def test_doctor_gives_the_fix_for_each_failure(ann):
    bare = {"PATH": str(ann.root)}
    found = {one["subject"]: one["state"] for one in ann.all("doctor", env=bare)}
    assert (found["relay local"], found["keyring"], found["claude"]) == ("ok", "ok", "warning")

    (token,) = [one for one in ann.all("token", "list") if one["member"].startswith("bob@")]
    ann("revoke", "token", token["id"])
    result = ann.run("doctor", "--runner", "codex", "--json", env=bare)
    errors = [one for one in result.objects if one["state"] == "error"]
    assert result.status == 1
    assert [one["subject"] for one in errors] == [f"token of {token['member']}", "codex"]
    assert all(one["fix"] for one in errors)


def test_doctor_checks_the_real_clis(ann, cli_env):
    found = {one["subject"]: one["state"] for one in ann.all("doctor", env=cli_env)}
    assert found["claude"] == found["codex"] == "ok"
    assert {"claude sandbox", "codex sandbox"} <= set(found)


def test_a_signed_out_cli_is_an_error_only_if_it_is_used(ann, cli_env):
    env = {name: value for name, value in cli_env.items() if not name.endswith("_API_KEY")}

    def login(*flags):
        found = ann.run("doctor", "--json", *flags, env=env).objects
        assert "runners" not in {one["subject"] for one in found if "claude" in one["detail"]}
        return next(one["state"] for one in found if one["subject"] == "claude login")

    assert (login(), login("--runner", "claude")) == ("warning", "error")
    (project := ann.root / "project").mkdir(exist_ok=True)
    serve = "serve", "--name", "bob", "--runner", "claude"
    with ann.start(*serve, env=cli_env, cwd=project) as runner:
        try:
            eventually(lambda: "claude" in {one["runner"] for one in ann.all("who")})
        finally:
            runner.terminate()
    assert login() == "error"
