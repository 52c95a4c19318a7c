#!/bin/sh
# Comes before git on the PATH of a turn that has copies in place of git's objects. It points git
# at the copy for the repository that a command is about, and leaves any other repository alone.
git=@GIT@

repository() { # its git folder
    while :; do
        case $1 in
        -C) cd -P "${2:-.}" && shift 2 || return ;;
        -c) shift 2 || return ;;
        --git-dir) export GIT_DIR="$2" && shift 2 || return ;;
        --git-dir=*) export GIT_DIR="${1#*=}" && shift ;;
        --work-tree | --namespace) shift 2 || return ;;
        -*) shift ;;
        init | clone) return ;;
        *) break ;;
        esac
    done
    # git takes no folder for a repository unless it can open the objects.
    common=$(GIT_OBJECT_DIRECTORY=/ "$git" rev-parse --git-common-dir) && cd -P "$common" && pwd -P
}

case $(repository "$@" 2>/dev/null </dev/null) in
@COPIES@
esac
exec "$git" "$@"
