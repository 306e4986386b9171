# shellcheck shell=bash
# A private copy of a server with pg_braid installed, in a scratch folder that goes away when the script ends.
# shellcheck source=scripts/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/build.sh"

# A server refuses to run as root.
unprivileged() {
    if [ "$(id -u)" = 0 ]; then
        setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
    else
        "$@"
    fi
}

# Runs a command against the staged server. No PG* variable of the caller may lead it to another one.
staged() {
    local name inherited=()
    for name in "${!PG@}"; do inherited+=(-u "$name"); done
    unprivileged env "${inherited[@]}" PATH="$staged_bin:$PATH" HOME="$work" TMPDIR="$work" PGHOST="$work" \
        BRAID_DATA="$scratch/data" BRAID_MANUAL="$scratch" "$@"
}

# Server processes overwrite their environment, so those are known by their private executable instead.
staged_processes() {
    {
        unprivileged find /proc/[0-9]*/exe -lname "$scratch/*" || true
        unprivileged grep -lzxF "BRAID_DATA=$scratch/data" /proc/[0-9]*/environ || true
    } 2>/dev/null | cut -d/ -f3
}

remove_stage() {
    trap '' INT TERM HUP
    cd /
    local signal pids
    # SIGQUIT is a server's immediate shutdown, which still frees its shared memory.
    for signal in QUIT TERM KILL; do
        mapfile -t pids < <(staged_processes)
        [ ${#pids[@]} -gt 0 ] || break
        kill -s "$signal" "${pids[@]}" 2>/dev/null || true
        for _ in {1..20}; do
            [ -n "$(staged_processes)" ] || break
            sleep 0.1
        done
    done
    rm -rf "$scratch"
}

# Fills the staged twin of a server folder with links to its entries.
link_folder() {
    rm -f "$scratch/server$1"
    mkdir -p "$scratch/server$1"
    find "$1/" -mindepth 1 -maxdepth 1 ! -name 'pg_braid*' -exec ln -s -t "$scratch/server$1" {} +
}

# conda writes its prefix into the programs, over a long placeholder, which defeats the server's own relocation.
# Point the copies at the stage in the same way, using the zeros left over from the placeholder.
relocate_conda_programs() {
    PREFIX=$(dirname "$("$pg_config" --bindir)") STAGE=$scratch/server perl -0777 -pi -e '
        my $room = length $ENV{STAGE};
        s{(\Q$ENV{PREFIX}\E/(?:lib|share)\0)\0{$room}}{$ENV{STAGE}$1}g' "$staged_bin"/{postgres,pg_config}
}

# The server is not built with them. No other program gets them, since one that links p11-kit would hang.
preload_sanitizers() {
    mv "$staged_bin/postgres" "$staged_bin/postgres.real"
    cat >"$staged_bin/postgres" <<END
#!/bin/sh
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libubsan.so)" exec "\$0.real" "\$@"
END
    chmod 755 "$staged_bin/postgres"
}

# A server finds its files relative to its real executable, so bin is copied and the rest only linked.
copy_server() {
    scratch=$(mktemp -d /tmp/braid.XXXXXX) # Short, because sockets go below it.
    trap remove_stage EXIT
    trap 'exit 130' INT
    chmod 755 "$scratch"
    work=$scratch/tmp
    mkdir -m 700 "$work"
    [ "$(id -u)" != 0 ] || chown nobody "$work"

    staged_bin=$scratch/server$("$pg_config" --bindir)
    mkdir -p "$staged_bin"
    cp -RP "$("$pg_config" --bindir)/." "$staged_bin"
    if from_conda; then relocate_conda_programs; fi
    if [ "${SANITIZE:-}" = on ]; then preload_sanitizers; fi
    link_folder "$("$pg_config" --pkglibdir)"
    link_folder "$("$pg_config" --sharedir)"
    link_folder "$("$pg_config" --sharedir)/extension"
    share "$root/data" "$root/docs" "$root/README.md"
}

stage_server() {
    build_module
    copy_server
    make_module install DESTDIR="$scratch/server"
}

# Copies files to $scratch, because the unprivileged user may have no way into the checkout.
share() {
    local path
    for path; do
        cp -RL "$path" "$scratch"
        chmod -R a+rX "$scratch/$(basename "$path")"
    done
}

# Starts a throwaway cluster on a socket that only `staged` commands reach. Arguments are more lines of configuration.
# shellcheck disable=SC2120
start_cluster() {
    staged env -C "$work" initdb --no-sync --auth=trust --encoding=UTF8 --locale=C cluster >/dev/null
    printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$work'" "shared_preload_libraries = pg_braid" \
        "max_worker_processes = 24" "max_parallel_workers = 16" "fsync = off" "$@" >>"$work/cluster/postgresql.conf"
    if ! staged env -C "$work" pg_ctl start --silent --pgdata=cluster --log=server.log; then
        cat "$work/server.log" >&2
        die "the server did not start"
    fi
    staged env -C "$work" createdb
}
