"""A new branch as the target of a change. The working tree and its index are not touched."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from relay.errors import Refusal
from relay.text import one_line, printable
from runner.changes import git
from runner.changes.applying.merge import Files
from runner.changes.change import Commit
from runner.changes.git import Entries, Repository, Scratch
from runner.changes.patch import LINK, SUBMODULE, folders_of, visible


def check_name(repository: Repository, name: str) -> None:
    try:
        if name.startswith("-") or name == "HEAD":
            raise Refusal("git", name)
        repository.git("check-ref-format", f"refs/heads/{name}")
    except Refusal:
        raise Refusal(
            "usage", f"git takes no branch named '{one_line(name)}'. Choose another name."
        ) from None


class Branch:
    def __init__(self, scratch: Scratch, name: str, start: str) -> None:
        self.name = name
        self.start = start
        self._scratch = scratch
        self._repository = scratch.repository
        self._tree = git.listed(scratch.git("ls-tree", "-rz", start), id_at=2)

    def check_submodules(self, folders: Iterable[bytes]) -> None:
        for folder in sorted(folders):
            if folder in self._tree and self._tree[folder][0] == SUBMODULE:
                raise Refusal(
                    "submodule",
                    f"Nothing was changed: it edits the submodule {visible(folder)}, which no "
                    "branch of this repository can hold. Apply it to your files instead.",
                )

    def read(self, paths: Iterable[bytes]) -> Files:
        """As they would be checked out, since that is how a change has them."""
        found = {path: self._tree[path] for path in paths if path in self._tree}
        found = {path: entry for path, entry in found.items() if entry[0] != SUBMODULE}
        for path in self._converted(found):
            mode, id = found[path]
            found[path] = mode, self._scratch.store(self._repository.checked_out(path, id))
        return found

    def in_the_way(self, old: Files, new: Files) -> list[bytes]:
        staying = self._tree.keys() - old.keys()
        folders = {folder for path in staying for folder in folders_of(path)}
        added = new.keys() - old.keys()
        above = {folder for path in added for folder in (path, *folders_of(path))}
        return sorted((added & folders) | (above & staying))

    def beyond(self, head: str) -> set[bytes]:
        """The files that it starts with, and that the commit `head` lacks."""
        how = "diff-tree", "-r", "-z", "--name-only", "--diff-filter=A"
        return set(git.split(self._scratch.git(*how, head, self.start)))

    def write(
        self, old: Files, new: Files, commits: Sequence[tuple[Commit, Files]], rest: str
    ) -> None:
        """Each commit comes with its drafts. `rest` is the message for what was in none."""
        changed = {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}
        stored = self._store({path: new[path] for path in changed if path in new})
        final = {path: stored.get(path) for path in changed}
        drafted = [(commit, self._store_drafts(drafts, stored)) for commit, drafts in commits]
        index = {"GIT_INDEX_FILE": str(self._scratch.folder / "branch")}
        self._repository.git("read-tree", self.start, env=index)
        tip = self.start
        for commit, files in _share_out(final, drafted, rest):
            gone = b"".join(path + b"\0" for path, entry in files.items() if not entry)
            self._repository.git(
                "update-index", "--force-remove", "-z", "--stdin", data=gone, env=index
            )
            info = git.index_info(files)
            self._repository.git(
                "update-index", "--replace", "-z", "--index-info", data=info, env=index
            )
            tree = git.text(self._repository.git("write-tree", env=index))
            message = printable(commit.message).encode() + b"\n"
            made = self._repository.git(
                "commit-tree", tree, "-p", tip, data=message, env=self._people(commit)
            )
            tip = git.text(made)
        self._repository.git("update-ref", "-m", "party apply", f"refs/heads/{self.name}", tip, "")

    def _store_drafts(self, drafts: Files, final: Files) -> Files:
        """A draft is as git stored it, so it must not be converted again."""
        paths = drafts.keys() & final.keys()
        paths -= set(self._converted(drafts) if paths else ())
        return self._store({path: drafts[path] for path in paths}) if paths else {}

    def _converted(self, files: Files) -> list[bytes]:
        paths = [path for path, (mode, _) in files.items() if mode != LINK]
        with suppress(Refusal):
            if (
                git.text(self._repository.git("config", "--type=bool-or-str", "core.autocrlf"))
                == "true"
            ):
                return paths
        asked = "check-attr", "-z", "--stdin", "eol", "filter", "ident", "working-tree-encoding"
        said = git.split(self._repository.git(*asked, data=b"".join(p + b"\0" for p in paths)))
        values = zip(said[::3], said[2::3], strict=True)
        return list({path for path, value in values if value not in (b"unspecified", b"lf")})

    def _store(self, files: Files) -> Files:
        """As `git add` would: with the user's line ends, and LFS."""
        contents = self._scratch.contents({id for _, id in files.values()})
        converted = set(self._converted(files))
        stored = {
            path: entry
            for path, entry in files.items()
            if path not in converted and b"\r" not in contents[entry[1]]
        }
        ids = "".join(f"{id}\n" for _, id in stored.values()).encode()
        pack = self._scratch.git("-c", "core.compression=6", "pack-objects", "--stdout", data=ids)
        self._repository.git("unpack-objects", "-q", data=pack)
        for path in files.keys() - stored.keys():
            mode, id = files[path]
            how = b"--no-filters" if mode == LINK else b"--path=" + path
            said = self._repository.git("hash-object", "-w", "--stdin", how, data=contents[id])
            stored[path] = mode, git.text(said)
        return stored

    def _people(self, commit: Commit) -> dict[str, str]:
        author = one_line(commit.author).strip(" .,:;<>\"'\\")
        if not author:
            return {}
        return {"GIT_AUTHOR_NAME": author, "GIT_AUTHOR_EMAIL": one_line(commit.email)}


def _share_out(
    final: Entries, commits: Sequence[tuple[Commit, Files]], rest: str
) -> list[tuple[Commit, Entries]]:
    """A commit gets its drafts, and as they are now the files that it was the last to touch.

    The message of one that is left with no file joins the next one's.
    """
    last = {path: number for number, (commit, _) in enumerate(commits) for path in commit.paths}
    parts: list[tuple[Commit, Entries]] = []
    waiting: list[str] = []
    left = dict(final)
    for number, (commit, drafts) in enumerate(commits):
        waiting.append(commit.message)
        done = {path for path in commit.paths if path in final and last[path] == number}
        drafts = {path: entry for path, entry in drafts.items() if path in commit.paths}
        if files := {path: final[path] for path in done} | drafts:
            parts.append((replace(commit, message="\n\n".join(waiting)), files))
            waiting = []
        for path in done:
            if files[path] == final[path]:
                del left[path]
    if waiting and parts:
        parts[-1][0].message = "\n\n".join([parts[-1][0].message, *waiting])
        waiting = []
    if left:
        parts.append((Commit("\n\n".join(waiting or [rest]), "", "", []), left))
    return parts
