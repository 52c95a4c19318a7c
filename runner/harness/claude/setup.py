"""All that is fixed when a process of claude starts."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from runner.harness.base import Options, Tier
from runner.harness.claude import extensions, settings
from runner.harness.claude.extensions import Extensions
from runner.harness.claude.rules import Rules
from runner.harness.claude.settings import Json
from runner.harness.hooks import Hook
from runner.harness.mcp_servers import Server
from runner.harness.process import environment
from runner.harness.sandbox.reach import Reach

PROVIDER_ENV = (
    *("ANTHROPIC_*", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_*"),
    *("CLAUDE_CODE_SKIP_*_AUTH", "CLAUDE_CODE_CLIENT_*", "CLAUDE_CODE_MAX_*", "API_TIMEOUT_MS"),
    *("CLAUDE_CODE_DISABLE_*", "DISABLE_*", "MAX_THINKING_TOKENS", "BASH_*_TIMEOUT_MS"),
    *("AWS_*", "CLOUD_ML_REGION", "VERTEX_REGION_*", "GOOGLE_APPLICATION_CREDENTIALS"),
    *("GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"),
)
# What every confined turn keeps of the user's settings: who serves the model, and which.
PROVIDER_SETTINGS = (
    *("apiKeyHelper", "env", "model", "modelOverrides", "effortLevel", "alwaysThinkingEnabled"),
    *("awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"),
    *("forceLoginMethod", "forceLoginOrgUUID", "skipWebFetchPreflight"),
)
# What the owner's turns also take from a project. None runs a program or opens a way out.
PREFERENCES = (
    *("model", "effortLevel", "alwaysThinkingEnabled", "language", "attribution"),
    *("includeCoAuthoredBy", "includeGitInstructions", "respectGitignore", "autoCompactEnabled"),
    *("disableBundledSkills", "disableSkillShellExecution", "skillOverrides"),
)


class Personal(Struct, frozen=True):
    """What the owner's confined turns have of the owner's setup."""

    preferences: Json
    variables: dict[str, str]  # for the sandboxed shell only
    extensions: Extensions


class Setup(Struct, frozen=True, kw_only=True):
    """A process with an equal setup can be used again."""

    workspace: tuple[Path, int]  # with its inode: a worktree can be removed and made again
    tier: Tier
    from_owner: bool
    model: str | None
    effort: str | None
    servers: dict[str, Server]
    private_address: str | None  # the account's, if this turn may not give it away
    reach: Reach | None = None  # None at the full tier, where claude loads its own settings
    repository: Path | None = None  # of the linked worktree that the workspace is in
    shell: bool = True
    provider: Json = {}
    rules: Rules = Rules()
    hooks: tuple[Hook, ...] = ()
    instructions: str = ""
    personal: Personal | None = None


def cli_environment(options: Options) -> dict[str, str]:
    return environment.inherited(options, *environment.NETWORK, *PROVIDER_ENV)


def provider_settings(env: Mapping[str, str]) -> Json:
    content = settings.of_user(env).content
    return {key: content[key] for key in PROVIDER_SETTINGS if key in content}


def personal(reach: Reach, served: Path, env: Mapping[str, str]) -> Personal:
    preferences: Json = {}
    variables: dict[str, str] = {}
    for file in settings.of_user(env), *settings.of_project(served):
        preferences |= {key: file.content[key] for key in PREFERENCES if key in file.content}
        variables |= {name: _as_text(value) for name, value in file.known.env.items()}
    # The sandbox has a proxy of its own, and its shell never sees the provider's keys.
    private = environment.pick(variables, (*PROVIDER_ENV, *environment.NETWORK, "TMPDIR"))
    variables = {name: value for name, value in variables.items() if name not in private}
    return Personal(preferences, variables, extensions.find(reach, env))


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
