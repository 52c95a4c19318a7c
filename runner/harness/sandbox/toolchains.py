"""Finds the folders that the programs on PATH need, and as little else as possible."""

import functools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from runner.harness.process.environment import TOOLCHAIN_ROOTS

_UNIX = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store")
# Seatbelt makes no /dev of its own. All of /System would take in Volumes/Data, the whole disk.
_MACOS = (
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot", "/Library"),
    *("/private/etc", "/private/var/select", "/private/var/db/timezone", "/opt/homebrew"),
    *("/private/var/db/xcode_select_link", "/Applications/Xcode.app"),
    *("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/fd"),
)
# Homebrew keeps its services' databases and logs among its programs.
_MACOS_DATA = ("/opt/homebrew/var", "/usr/local/var", "/Library/Keychains")
SYSTEM = tuple(map(Path, _UNIX + _MACOS if sys.platform == "darwin" else _UNIX))
SYSTEM_DATA = tuple(map(Path, _MACOS_DATA if sys.platform == "darwin" else ()))
# The parts of an installation that hold code. The whole would also give away things
# like ~/.cargo/credentials.toml, or the project that a virtual environment sits in.
PARTS = (
    *("bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "Cellar", "opt"),
    *("shims", "versions", "version", "plugins", "pyenv.d", "installs", "tools"),
    *("registry", "toolchains", "pkg"),
)
# Go, a JDK, .NET and rustup keep nothing private, and need files of many names.
PUBLIC_INSTALLATION_SIGNS = ("go.env", "jmods", "sdk-manifests", "update-hashes")
# Where programs on PATH, or a workspace's own virtual environment, lead without a link.
USUAL_INSTALLATIONS = (".rustup", ".pyenv", ".asdf", ".local/share/mise")
USUAL_FOLDERS = (".local/share/uv/python", "go/pkg/mod")


def within(path: Path, roots: Iterable[Path]) -> bool:
    return any(path.is_relative_to(root) for root in roots)


def outermost(paths: Iterable[Path]) -> tuple[Path, ...]:
    kept: list[Path] = []
    for path in sorted(set(paths)):
        if not (kept and path.is_relative_to(kept[-1])):
            kept.append(path)
    return tuple(kept)


def folders(env: Mapping[str, str], home: Path, workspace: Path) -> tuple[Path, ...]:
    roots = tuple(env[name] for name in TOOLCHAIN_ROOTS if name in env)
    return _folders(env.get("PATH", ""), roots, home, workspace)


@functools.lru_cache(maxsize=16)
def _folders(path: str, roots: tuple[str, ...], home: Path, workspace: Path) -> tuple[Path, ...]:
    def usable(place: Path) -> bool:
        # A turn can write the workspace, so no link in it may decide what is readable.
        real = Path(os.path.realpath(place))
        return (
            place.is_absolute()
            and os.path.exists(real)
            and not home.is_relative_to(real)
            and not workspace.is_relative_to(real)
            and not within(place, [workspace])
            and not within(real, [workspace])
        )

    found = [home / name for name in USUAL_FOLDERS]
    for root in filter(usable, [*map(Path, roots), *(home / n for n in USUAL_INSTALLATIONS)]):
        found += _installation(root)
    for entry in filter(usable, map(Path, path.split(os.pathsep))):
        if not within(entry, SYSTEM) or entry.is_relative_to("/usr/local"):
            for place in (entry, *_linked_programs(entry)):
                found += _needed_by(place, home)
    both_names = (name for place in filter(usable, found) for name in (place, place.resolve()))
    return outermost(name for name in both_names if not within(name, SYSTEM))


def _linked_programs(folder: Path) -> Iterator[Path]:
    for link in folder.glob("*"):
        if os.path.islink(link) and os.path.isfile(link) and os.access(link, os.X_OK):
            for target in Path(os.path.normpath(folder / link.readlink())), link.resolve():
                yield target.parent if target.parent.name == "bin" else target


def _needed_by(place: Path, home: Path) -> list[Path]:
    if packages := [parent for parent in place.parents if parent.name == "node_modules"]:
        return [packages[-1]]
    if place.name in ("bin", "sbin", "shims") and not home.is_relative_to(place.parent):
        return [place, *_installation(place.parent)]
    return [place]


def _installation(prefix: Path) -> list[Path]:
    if any(os.path.exists(prefix / sign) for sign in PUBLIC_INSTALLATION_SIGNS):
        return [prefix]
    if prefix.name == ".local":  # its share folder is every application's private data
        return [prefix / "bin", prefix / "lib"]
    return [prefix / part for part in PARTS]
