# shellcheck shell=bash
# What every script starts with: folders, messages and Debian packages.

set -euo pipefail
shopt -s inherit_errexit nullglob
umask 022 # Another user may have to read what is built here.
unset MAKEFLAGS MAKELEVEL

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034
build=$(realpath -m "${BRAID_BUILD:-$root/build}")

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    else
        say "About to run: sudo $*"
        sudo "$@"
    fi
}

# Installs those of the given Debian packages that are missing. Other systems get their names.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian. Make sure that these are installed: $*"
        return
    fi
    local package missing=()
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    say "These Debian packages are needed, and will now be installed: ${missing[*]}"
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

extension_version() { sed -n "s/^default_version = '\(.*\)'$/\1/p" "$root/pg_braid.control"; }
