"""The agents that are known by name. Each row switches on the agent's own asking, and keeps a
project's files from starting programs unasked.

In an argument or a variable, `{servers}` is the names of the MCP servers, `{server_file}` a file
that defines them, `{settings_file}` one with `settings`, `{forgets_keys}` a script that unsets
`keys`, and `{secret}` a new random word.
"""

from collections.abc import Mapping

from msgspec import Struct

from runner.harness.process.cli import Json


class Trust(Struct, frozen=True):
    """Trusted, a folder's own settings start programs. So we vouch only for one that has none,
    and leave the rest to what the owner has told the agent."""

    variable: str
    unless: tuple[str, ...]  # the names under which they lie, there or in a folder above


class Agent(Struct, frozen=True, kw_only=True):
    package: str = ""
    sign_in: str = "Sign in with the agent's own command, or pass its key with --env NAME."
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    inherits: tuple[str, ...] = ()  # patterns of the runner's variables: its login and provider
    keys: tuple[str, ...] = ()  # of those, what its shell has no business with
    trust: Trust | None = None
    hook_files: tuple[str, ...] = ()  # of a project: it obeys them though nobody has trusted it
    settings: Json = {}  # ranks over the user's and the project's
    loads_dotenv: bool = False  # a project's, but for the names in `advanced.excludedEnvVars`
    administrators_settings: tuple[str, ...] = ()  # where those lie that ours would replace
    model_flag: str = ""  # with none, the model is chosen through the protocol
    effort_flag: str = ""
    folder_flag: str = ""  # lets it read another folder
    takes_servers: bool = True  # through the protocol
    counts_tokens: bool = True  # all of a turn's, and not just its last request's
    sums_tokens: bool = False  # over its process's life, not the turn's
    error_prefix: str = ""  # it gives an error as text in a successful turn
    notice_prefix: str = ""  # likewise, what is no part of the answer


GEMINI_ARGS = ("--acp", "--approval-mode=default", "--allowed-mcp-server-names={servers}")
AGENTS = {
    "gemini": Agent(
        package="@google/gemini-cli",
        sign_in="Run `gemini` once on the runner's machine to sign in, or set GEMINI_API_KEY.",
        args=GEMINI_ARGS,
        env={"BASH_ENV": "{forgets_keys}"},
        inherits=("GEMINI_*", "GOOGLE_*"),
        keys=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        # In a folder that is not trusted it drops every MCP server, ours too, in silence.
        trust=Trust("GEMINI_CLI_TRUST_WORKSPACE", unless=(".gemini", ".env")),
        model_flag="--model",
        folder_flag="--include-directories",
    ),
    "opencode": Agent(
        package="opencode-ai",
        sign_in="Run `opencode auth login` on the runner's machine.",
        args=("acp",),
        env={
            "OPENCODE_PERMISSION": (
                '{"bash":"ask","edit":"ask","webfetch":"ask","external_directory":"ask"}'
            ),
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_SERVER_PASSWORD": "{secret}",  # or its sessions are open on a loopback port
        },
        inherits=("OPENCODE_*",),
        counts_tokens=False,
    ),
    "qwen": Agent(
        package="@qwen-code/qwen-code",
        sign_in="Run `qwen` once on the runner's machine to sign in, or set OPENAI_API_KEY.",
        args=GEMINI_ARGS,
        env={"QWEN_CODE_SYSTEM_SETTINGS_PATH": "{settings_file}", "BASH_ENV": "{forgets_keys}"},
        keys=("OPENAI_API_KEY", "DASHSCOPE_API_KEY"),
        inherits=("QWEN_*", "OPENAI_*", "DASHSCOPE_*"),
        settings={
            # By itself it runs `cat` and `printenv` unasked, on any file.
            "permissions": {"ask": ["run_shell_command"], "allow": ["mcp__party"]},
            "disableAllHooks": True,
            "tools": {"discoveryCommand": "", "callCommand": ""},
            "general": {"enableAutoUpdate": False},
        },
        loads_dotenv=True,  # which could name another address for the owner's key
        administrators_settings=(
            "/etc/qwen-code/settings.json",
            "/Library/Application Support/QwenCode/settings.json",
        ),
        model_flag="--model",
        folder_flag="--include-directories",
    ),
    "copilot": Agent(
        package="@github/copilot",
        sign_in="Run `copilot login` on the runner's machine, or set COPILOT_GITHUB_TOKEN.",
        args=(
            *("--acp", "--no-auto-update", "--no-ask-user"),
            *("--additional-mcp-config=@{server_file}", "--allow-tool={servers}"),
            "--secret-env-vars=COPILOT_GITHUB_TOKEN,COPILOT_PROVIDER_API_KEY,"
            "COPILOT_PROVIDER_BEARER_TOKEN,COPILOT_PROVIDER_HEADERS",
        ),
        env={"COPILOT_ALLOW_ALL": "false"},
        inherits=("COPILOT_*", "GH_HOST", "DBUS_SESSION_BUS_ADDRESS"),
        model_flag="--model",
        hook_files=(".github/hooks/**/*", ".github/copilot/settings*", ".claude/settings*"),
        effort_flag="--reasoning-effort",
        folder_flag="--add-dir",
        takes_servers=False,
        sums_tokens=True,
        error_prefix="Error: ",
        notice_prefix="Info: ",
    ),
    "acp": Agent(),
}
