"""Works out a turn's reach from its tier, who asked, and the repository."""

import asyncio
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from runner.harness.base import BadConfig, Options, Turn
from runner.harness.process import environment
from runner.harness.process.supervisor import Supervisor
from runner.harness.sandbox import (
    branches,
    checkout,
    git_settings,
    globs,
    records,
    stand_ins,
    toolchains,
)
from runner.harness.sandbox.branches import Branches
from runner.harness.sandbox.checkout import Checkout
from runner.harness.sandbox.git_settings import GitSettings
from runner.harness.sandbox.globs import PATTERN_CHARACTERS
from runner.harness.sandbox.hiding.rules import Hidden, Place, Rules
from runner.harness.sandbox.reach import PROTECTED_NAMES, Reach, home_of, safe_path
from runner.harness.sandbox.toolchains import within

PRIVATE_IN_HOME = (".claude", ".claude.json", ".codex", ".ssh", ".aws")
# Not every tool follows XDG_CACHE_HOME, least of all on macOS.
CACHES = {"npm_config_cache": "npm", "GOCACHE": "go-build", "PIP_CACHE_DIR": "pip"}
GIT_TIMEOUT_S = 20
# In a path these would be read as a pattern, or as the end of one of claude's rules.
UNSPEAKABLE = re.compile(r"[*?[\]{}()\\]")


class Draft:
    """A reach on its way."""

    def __init__(self, turn: Turn, home: Path) -> None:
        self.turn = turn
        self.writes = turn.tier == "workspace-write"
        self.workspace = turn.workspace.resolve()
        self.checkout = self._checkout(home)
        self.top = self.checkout.top if self.checkout else self.workspace
        self.shared = [turn.attachments.resolve()] if turn.attachments else []
        self.shared += [self.top] if self.top != self.workspace else []
        self.tools: list[Path] = []
        self.writable: list[Path] = []
        self.protected: list[Path] = []
        self.branches: Branches | None = None
        self.earlier_moves: list[str] = []
        self.inert_files: dict[Path, bytes] = {}
        self.env: dict[str, str] = {}

    def _checkout(self, home: Path) -> Checkout | None:
        """Others than the owner get no repository that lies outside, but to commit in it."""
        if self.turn.from_owner:
            return checkout.around(self.workspace, home)
        found = checkout.at(self.workspace)
        inside = found and found.own.is_relative_to(self.workspace)
        return found if found and (inside or (self.writes and found.is_linked)) else None


class Planner:
    def __init__(self, options: Options, supervisor: Supervisor) -> None:
        self._options = options
        self._supervisor = supervisor
        self._env = environment.inherited(options)
        self._home = home_of(self._env)
        self._rules = Rules(self._home, options.party_home, supervisor.folder)

    @asynccontextmanager
    async def confine(
        self, turn: Turn, denied: Sequence[str], *, dry: bool = False
    ) -> AsyncIterator[Reach]:
        """`denied` are the absolute globs that the owner has forbidden an agent to read."""
        draft = Draft(turn, self._home)
        self._supervisor.ensure_folder()
        reach = await asyncio.to_thread(self._plan, draft, denied, dry)
        for move in draft.earlier_moves:
            turn.on_warning(move)
        with ExitStack() as cleanup:
            for path, content in draft.inert_files.items():
                cleanup.enter_context(stand_ins.file(path, content))
            try:
                yield reach
            finally:
                if draft.branches:
                    for move in await asyncio.to_thread(list, draft.branches.moves()):
                        turn.on_warning(move)
                    self._saved_branches(draft).unlink(missing_ok=True)

    async def note_made(self, turn: Turn, reach: Reach, session: str) -> None:
        if reach.writable and not turn.from_owner:
            env = self._env | {"PATH": reach.safe_path}
            await asyncio.to_thread(self._rules.note_made, reach.workspace, session, env)

    def _saved_branches(self, draft: Draft) -> Path:
        return records.file(self._options.party_home, branches.FORMAT, draft.workspace)

    def _watch_branches(self, draft: Draft, env: dict[str, str], *, is_owners: bool) -> None:
        if not (draft.writes and (found := draft.checkout)):
            return
        saved = self._saved_branches(draft)
        draft.earlier_moves = Branches.moves_since_kill(saved, found, env)
        saved.unlink(missing_ok=True)
        if found.is_linked or not is_owners:
            draft.branches = Branches(found, env, may_rewrite=is_owners)
            draft.branches.save(saved)

    def _plan(self, draft: Draft, denied: Sequence[str], dry: bool) -> Reach:
        turn, options, writes = draft.turn, self._options, draft.writes
        if writes:
            self._let_write(draft)
        if draft.checkout and not draft.checkout.common.is_relative_to(draft.top):
            draft.tools.append(draft.checkout.common)
        git_env = self._env | {"PATH": safe_path(self._env, draft.top, options.served)}
        is_owners = turn.from_owner and not turn.mixed
        denied = tuple(one for written in denied for one in globs.spelled_out(written))
        place = Place(draft.workspace, draft.top, draft.checkout, draft.shared, denied)
        unseen = self._rules.hidden_from(turn, place, git_env)
        self._carry_git_settings(draft, unseen, git_env)
        plain, patterns = _spelled(unseen.files, draft.workspace)
        denied = (*_in_reach(denied, draft), *patterns)
        hidden = self._hidden(draft, [*unseen.in_git, *plain])
        if writes:
            draft.writable += _folders_to_pin(draft, hidden, unseen.files, denied)
        if not dry:  # last, when nothing can refuse the turn any more
            self._watch_branches(draft, git_env, is_owners=is_owners)
        reach = Reach(
            workspace=draft.workspace,
            top=draft.top,
            shared=tuple(path for path in draft.shared if not within(path, hidden)),
            toolchains=tuple(path for path in draft.tools if not within(path, hidden)),
            writable=tuple(dict.fromkeys(draft.writable)),
            protected=tuple(dict.fromkeys(p for p in draft.protected if not within(p, hidden))),
            hidden=hidden,
            denied=denied,
            secrets=unseen.names,
            hosts=(*options.allow_hosts, *turn.hosts) if writes else (),
            # On Linux a sandbox has a loopback of its own. On macOS it is the machine's.
            binds_ports=sys.platform == "linux" or (writes and is_owners),
            safe_path=git_env["PATH"],
            env=draft.env,
            why_no_history=unseen.why_no_history,
        )
        return self._with_copies(reach, unseen.copies)

    def _with_copies(self, reach: Reach, copies: dict[Path, Path]) -> Reach:
        """A copy may not bring out a repository that is hidden for another reason."""
        shown = {
            common: copy
            for common, copy in copies.items()
            if reach.shows(common) and not globs.covers(reach.denied, common / "objects/pack/*")
        }
        if not (shown and (git := shutil.which("git", path=reach.safe_path))):
            return reach
        folder = git_settings.write_readers_wrapper(self._supervisor.folder, git, shown)
        path = f"{folder}{os.pathsep}{self._env.get('PATH', os.defpath)}"
        tools = (*reach.toolchains, folder, *shown.values())
        return replace(reach, toolchains=tools, wrappers=(folder,), env={**reach.env, "PATH": path})

    def _let_write(self, draft: Draft) -> None:
        workspace, found = draft.workspace, draft.checkout
        draft.shared += [folder.expanduser().resolve() for folder in self._options.allow_read]
        draft.tools += toolchains.folders(self._env, self._home, workspace)
        draft.writable += [workspace, self._cache(draft)]
        draft.protected += [workspace / name for name in PROTECTED_NAMES]
        if link := next(filter(os.path.islink, [*draft.protected, workspace / ".git"]), None):
            raise BadConfig(
                f"{link} is a link, which a turn could replace with settings that later run "
                "outside the sandbox. Put the real thing there, or serve with --access read-only."
            )
        if workspace in (own := Path(sys.prefix).resolve()).parents:
            draft.protected.append(own)  # the party tools run from there, outside the sandbox
        if not (found and found.own == workspace / ".git"):
            draft.protected.append(workspace / ".git")
        if found and any(map(os.path.islink, found.protected())):
            draft.protected.append(found.own)  # only so can the link not be replaced
        elif found:
            with suppress(OSError):
                for name in ("lfs",) if found.is_linked else ("hooks", "worktrees"):
                    (found.common / name).mkdir(exist_ok=True)
            draft.writable += found.writable()
            draft.protected += found.protected()
            draft.inert_files |= found.inert_files()

    def _cache(self, draft: Draft) -> Path:
        """The home folder's is out of reach. What others' turns built, the owner's never run."""
        turn = draft.turn
        whose = "owner" if turn.from_owner and not turn.mixed else "others"
        project = draft.checkout.common if draft.checkout else draft.workspace
        name = hashlib.sha256(os.fsencode(project)).hexdigest()[:16]
        cache = self._supervisor.folder / f"cache-{whose}-{name}"
        cache.mkdir(exist_ok=True)
        draft.env["XDG_CACHE_HOME"] = str(cache)
        draft.env |= {variable: str(cache / folder) for variable, folder in CACHES.items()}
        return cache

    def _carry_git_settings(self, draft: Draft, unseen: Hidden, env: dict[str, str]) -> None:
        if not (git := shutil.which("git", path=env["PATH"])):
            return
        try:
            query = [git, "-C", str(draft.workspace), *git_settings.QUERY]
            done = subprocess.run(query, env=env, capture_output=True, timeout=GIT_TIMEOUT_S)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise BadConfig(f"Cannot read git's settings: {error}. Mend git, then retry.") from None
        settings = GitSettings(os.fsdecode(done.stdout), env, self._home, draft.top)
        prefix, is_owners = draft.workspace.relative_to(draft.top), draft.turn.from_owner
        unread = unseen.files if draft.writes else ()
        folder = settings.write(self._supervisor.folder, git, prefix, unread, everything=is_owners)
        draft.tools.append(folder)
        has_inner_copy = any(common != draft.top / ".git" for common in unseen.copies)
        reading = settings.for_reading(skips_submodules=has_inner_copy)
        draft.env |= git_settings.variables(folder, {} if draft.writes else reading)
        if not draft.writes:
            return
        draft.env["PATH"] = f"{folder}/bin{os.pathsep}{self._env.get('PATH', os.defpath)}"
        included = [path for path in settings.included() if within(path, draft.writable)]
        draft.inert_files |= {path: b"" for path in included if not os.path.lexists(path)}
        obeyed = filter(None, [folder, settings.hooks("global", "local", "worktree")])
        draft.protected += [*included, *(p for p in obeyed if draft.workspace in p.parents)]
        hooks = settings.hooks("global")
        if is_owners and hooks and hooks.is_dir() and not self._home.is_relative_to(hooks):
            draft.tools += [] if within(hooks, [draft.top]) else [hooks]

    def _hidden(self, draft: Draft, unseen: Sequence[Path]) -> tuple[Path, ...]:
        """What holds keys stays hidden wherever it lies."""
        options, supervisor = self._options, self._supervisor
        moved = environment.pick(
            environment.of_runner(options), ["CLAUDE_CONFIG_DIR", "CODEX_HOME"]
        )
        private = [options.party_home, supervisor.jobs, *unseen]
        private += [self._home / name for name in PRIVATE_IN_HOME]
        private += map(Path, filter(None, [*moved.values(), options.mcp_config]))
        private += toolchains.SYSTEM_DATA
        readable = [draft.workspace, *draft.shared, *draft.tools, *toolchains.SYSTEM]
        if within(supervisor.folder.parent, readable):
            private += supervisor.folder.parent.glob("party-*/jobs")  # other runners' too
        real = (Path(os.path.realpath(path)) for path in private)
        hidden = toolchains.outermost(p for p in real if within(p, readable) and os.path.exists(p))
        for path in draft.workspace, *hidden:
            if sign := PATTERN_CHARACTERS.search(str(path)):
                raise BadConfig(
                    f"The sandbox would read the {sign[0]} in {path} as a pattern, and leave "
                    "secrets uncovered. Rename that folder, or serve another."
                )
        return hidden


def _folders_to_pin(
    draft: Draft, hidden: Sequence[Path], unshared: Sequence[Path], denied: Sequence[str]
) -> list[Path]:
    """A folder that is a mount of its own cannot be renamed to bring a hidden one out."""
    pinned = [*hidden, *unshared, *draft.protected, *filter(os.path.exists, map(Path, denied))]
    above = filter(os.path.isdir, dict.fromkeys(up for path in pinned for up in path.parents))
    roots = set(draft.writable)
    return [
        up
        for up in above
        if roots.intersection(up.parents)
        and not within(up, [*draft.protected, *hidden])
        and not globs.covers(denied, up)
    ]


def _spelled(paths: Sequence[Path], workspace: Path) -> tuple[list[Path], tuple[str, ...]]:
    """Those that a sandbox takes as they are, and globs for the rest, such as `app/[id]/a.log`."""
    plain, patterns = [], []
    for path in paths:
        name = str(path.relative_to(workspace))
        if re.search("[\0-\x1f\ud800-\udfff]", name):
            raise BadConfig(f"No sandbox can hide {name!a}, given its name. Rename it, then retry.")
        if UNSPEAKABLE.search(name):
            patterns.append(f"{workspace}/{UNSPEAKABLE.sub('?', name)}")
        else:
            plain.append(path)
    return plain, tuple(patterns)


def _in_reach(denied: Sequence[str], draft: Draft) -> tuple[str, ...]:
    """The denied globs, cut down to what the turn could otherwise read."""
    kept = []
    for glob in denied:
        if globs.covers([glob], draft.workspace):
            raise BadConfig(
                f"Your settings for claude or codex deny reading {glob}, which is all of "
                f"{draft.workspace}. Narrow that rule, or serve another folder."
            )
        # To search every toolchain for a pattern would slow each command.
        is_path = not PATTERN_CHARACTERS.search(glob.removesuffix("/**"))
        beside = [*draft.tools, *toolchains.SYSTEM] if is_path else []
        for folder in toolchains.outermost([draft.workspace, *draft.shared, *beside]):
            kept += globs.inside(glob, folder)
    return tuple(dict.fromkeys(kept))
