#!/bin/sh
# Comes before git on a sandboxed turn's PATH. git changes files one by one, so a merge that
# meets a read-only one stops halfway and leaves a dirty tree. This refuses it beforehand.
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

first_read_only() {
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
    touched "$@" | while IFS= read -r file; do
        [ -n "$file" ] || continue
        place=$top/$file
        until [ -e "$place" ] && [ ! -h "$place" ]; do place=${place%/*}; done
        # A device is what a sandbox mounts over a name that may not be made.
        if [ ! -w "$place" ] || [ -c "$place" ]; then
            printf '%s\n' "$file"
            break
        fi
    done
}

if [ ! -w "$0" ]; then # it is read-only in the sandbox alone
    file=$(first_read_only "$@" 2>/dev/null </dev/null)
    if [ -n "$file" ]; then
        printf '%s\n' >&2 "git: nothing was changed: this would write $file, which the sandbox protects." \
            "Run the same command outside the sandbox, which asks your owner."
        exit 1
    fi
fi
exec "$git" "$@"
