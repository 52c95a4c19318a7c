#!/bin/sh
# Comes before git on a sandboxed turn's PATH. git changes files one by one, so a merge that
# meets a read-only one stops halfway and leaves a dirty tree. This refuses it beforehand.
# And all worktrees share one stash, so `git stash; git stash pop` in a clean one would take the
# owner's entry. This refuses that too.
git=@GIT@

commits() { # that these arguments name
    for word; do
        case $word in
        -) word='@{-1}' ;;
        -*) continue ;;
        esac
        "$git" rev-parse -q --verify "$word^{commit}" ||
            "$git" for-each-ref --count=1 --format='%(objectname)' "refs/remotes/*/$word"
    done
}

or_upstream() { commits "$@" | grep . || commits "@{upstream}"; }

changed() { "$git" -c core.quotepath=false "$@" --name-only --no-renames --no-relative; }

touched() { # the files that this command would write, from the repository's top
    verb=$1
    shift
    case "$verb $* " in
    *" --abort "* | *" --continue "* | *" --quit "* | *" --skip "* | *" -h "* | *" --help "*) ;;
    merge\ *) for commit in $(or_upstream "$@"); do changed diff "HEAD...$commit"; done ;;
    rebase\ *)
        for commit in $(or_upstream "$@"); do
            changed log --format= "HEAD...$commit"
        done
        ;;
    pull\ *)
        for word; do
            shift
            case $word in -*) ;; *) set -- "$@" "$word" ;; esac
        done
        "$git" fetch -q "$@" && changed diff HEAD...FETCH_HEAD
        ;;
    *" -- "?*) ;; # it names the files itself
    checkout\ * | switch\ * | reset*" --keep "* | reset*" --merge "*)
        for commit in $(commits "$@"); do changed diff HEAD "$commit"; done
        ;;
    reset*" --hard "*) changed diff "$(commits "$@" | grep . || echo HEAD)" ;;
    cherry-pick\ * | revert\ *)
        for word; do
            case $word in -*) ;; *) changed log --format= --no-walk "$word" ;; esac
        done
        ;;
    "stash pop "* | "stash apply "*) changed stash show ;;
    "stash  " | "stash -"* | "stash push "* | "stash save "*) changed diff HEAD ;;
    esac
}

stash_entries() { # the subjects of those that this command would apply or drop
    verb=$1 entry=0
    case $verb in
    clear) "$git" log --walk-reflogs --format=%s refs/stash && return ;;
    pop | apply | drop) shift ;;
    branch) [ $# -gt 1 ] && shift 2 ;;
    *) false ;;
    esac || return
    for word; do
        case $word in -*) ;; *) entry=$word ;; esac
    done
    case $entry in *[!0-9]*) ;; *) entry="stash@{$entry}" ;; esac
    "$git" log -1 --format=%s "$entry" --
}

takes_anothers_stash() { # an entry's subject names the branch that it was made on
    [ -f "$("$git" rev-parse --git-dir)/gitdir" ] || return # only a linked worktree has that
    been_on=$(
        "$git" symbolic-ref -q HEAD || echo "(no branch)"
        "$git" log --walk-reflogs --format=%gs HEAD | sed -n 's/^checkout: moving from \([^ ]*\) .*/\1/p'
    )
    # Older gits keep only a name's last part.
    stash_entries "$@" | sed 's/:.*//; s/^WIP on //; s/^On //; s|.*/||' |
        grep -qvxF -e "$(printf '%s\n' "$been_on" | sed 's|.*/||')"
}

objection() {
    while :; do
        case $1 in
        -C) cd "$2" && shift 2 || return ;;
        -c) shift 2 || return ;;
        --git-dir* | --work-tree*) return ;;
        -*) shift ;;
        *) break ;;
        esac
    done
    case $1 in
    merge | rebase | pull | checkout | switch | reset | cherry-pick | revert | stash) ;;
    "" | status | diff | log | show | add | commit | config | rev-parse | ls-files) return ;;
    *)
        alias=$("$git" config "alias.$1") || return
        shift
        set -f -- $alias "$@"
        ;;
    esac
    top=$("$git" rev-parse --show-toplevel) || return
    if [ "$1" = stash ] && (shift && takes_anothers_stash "$@"); then
        echo "all worktrees share the stash, and that entry was not made in this one"
        return
    fi
    touched "$@" | while IFS= read -r file; do
        [ -n "$file" ] || continue
        place=$top/$file
        until [ -e "$place" ] && [ ! -h "$place" ]; do place=${place%/*}; done
        # A device is what a sandbox mounts over a name that may not be made.
        if [ ! -w "$place" ] || [ -c "$place" ]; then
            printf 'this would write %s, which the sandbox protects\n' "$file"
            break
        fi
    done
}

if [ ! -w "$0" ]; then # it is read-only in the sandbox alone
    cause=$(objection "$@" 2>/dev/null </dev/null)
    if [ -n "$cause" ]; then
        printf '%s\n' >&2 "git: nothing was changed: $cause." \
            "Run the same command outside the sandbox, which asks your owner."
        exit 1
    fi
fi
exec "$git" "$@"
