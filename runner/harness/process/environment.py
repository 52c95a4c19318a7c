"""The variables that a turn may inherit from its runner."""

import os
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import TypeVar

from runner.harness.base import Options

BASICS = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "TMPDIR"),
    *("LANG", "LANGUAGE", "LC_*", "XDG_*_HOME", "XDG_RUNTIME_DIR"),
)
# Each names a folder that programs on PATH need in order to run.
TOOLCHAIN_ROOTS = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "RBENV_ROOT", "NVM_DIR", "VOLTA_HOME"),
    *("RUSTUP_HOME", "GOROOT", "JAVA_HOME", "DOTNET_ROOT", "ASDF_DATA_DIR", "MISE_DATA_DIR"),
)
TOOLCHAINS = (*TOOLCHAIN_ROOTS, "PYENV_VERSION", "CARGO_HOME", "GOPATH", "GEM_HOME", "GEM_PATH")
NETWORK = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
)


Value = TypeVar("Value")


def pick(environ: Mapping[str, Value], patterns: Iterable[str]) -> dict[str, Value]:
    return {
        name: value
        for pattern in patterns
        for name, value in environ.items()
        if fnmatchcase(name, pattern)
    }


def of_runner(options: Options) -> dict[str, str]:
    return dict(os.environ if options.environ is None else options.environ)


def inherited(options: Options, *patterns: str) -> dict[str, str]:
    """What any turn gets, what the owner passes on by name, and `patterns`."""
    return pick(of_runner(options), (*BASICS, *TOOLCHAINS, *options.pass_env, *patterns))
