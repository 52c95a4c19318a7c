"""The user's choice of who serves the model, and which."""

import copy
from pathlib import Path

from msgspec import Struct

from runner.harness.base import BadConfig, Options
from runner.harness.codex.settings import Settings
from runner.harness.process import environment
from runner.harness.process.cli import Json

PROVIDER_ENV = (
    *("CODEX_HOME", "CODEX_API_KEY", "CODEX_CA_CERTIFICATE", "CODEX_SQLITE_HOME", "AWS_*"),
    *("OPENAI_BASE_URL", "OPENAI_ORGANIZATION", "OPENAI_PROJECT", "DBUS_SESSION_BUS_ADDRESS"),
    "CODEX_ACCESS_TOKEN",
)
# What every turn keeps of the user's config.toml: who serves the model, and which.
PROVIDER_SETTINGS = (
    *("model", "model_*", "service_tier", "oss_provider", "openai_base_url", "chatgpt_base_url"),
    *("cli_auth_credentials_store", "forced_login_method", "forced_chatgpt_workspace_id"),
    *("analytics", "feedback", "check_for_update_on_startup", "sqlite_home"),
)


class Provider(Struct):
    """The user's choice of model, with every key moved out of the arguments."""

    settings: Json
    env: dict[str, str]

    @property
    def chosen(self) -> Json:
        """The table of the user's own provider; empty for one that codex has built in."""
        return dict(*self.settings.get("model_providers", {}).values())

    @property
    def needs_openai_login(self) -> bool:
        built_in = self.settings.get("model_provider", "openai") == "openai"
        return (built_in or self.chosen.get("requires_openai_auth", False)) and (
            "env_key" not in self.chosen
        )

    @property
    def api_key(self) -> str | None:
        """Unlike `codex exec`, the app server does not look for this by itself."""
        return self.env.get("CODEX_API_KEY") if self.needs_openai_login else None

    def pass_value(self, value: str) -> str:
        """Put a value in codex's environment, and return the variable's name."""
        name = f"PARTY_VALUE_{len(self.env)}"
        self.env[name] = value
        return name


def read(settings: Settings, options: Options) -> Provider:
    env, home = (
        environment.inherited(options, *environment.NETWORK, *PROVIDER_ENV),
        settings.folders[0],
    )
    try:
        return _provider(copy.deepcopy(settings.user), home, env, environment.of_runner(options))
    except (TypeError, AttributeError) as error:  # a table is no table
        file = home / "config.toml"
        raise BadConfig(f"Cannot read {file}: {error}. Mend it, then try again.") from None


def _provider(config: Json, home: Path, env: dict[str, str], environ: dict[str, str]) -> Provider:
    found = Provider(environment.pick(config, PROVIDER_SETTINGS), env)
    for key, file in environment.pick(config, ["model_*_file", "model_*_json"]).items():
        found.settings[key] = home / Path(file).expanduser()  # never one in the workspace
    name = config.get("model_provider")
    if table := found.settings.pop("model_providers", {}).get(name):
        found.settings["model_providers"] = {name: table}
        headers = table.get("env_http_headers", {})
        env |= environment.pick(environ, [table.get("env_key", ""), *headers.values()])
        if token := table.pop("experimental_bearer_token", None):
            table.setdefault("env_key", found.pass_value(token))
        for header, value in table.pop("http_headers", {}).items():
            table.setdefault("env_http_headers", {}).setdefault(header, found.pass_value(value))
    return found
