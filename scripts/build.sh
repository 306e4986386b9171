# shellcheck shell=bash
# Incremental builds, outside the source tree.
# shellcheck source=scripts/servers.sh
source "$(dirname "${BASH_SOURCE[0]}")/servers.sh"

# Picks the server that the other functions work with.
use_server() {
    server=$1
    need_packages g++ make libboost-dev
    pg_config=$(find_server "$server")
    [ "${JOINED:-}" != on ] || server+=-joined
    if [ "${SANITIZE:-}" = on ]; then
        server+=-sanitized
        export PG_CXXFLAGS="${PG_CXXFLAGS:-} -g -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all"
        export ASAN_OPTIONS=detect_leaks=0:abort_on_error=1 # The server never frees what it holds at exit.
    fi
}

from_conda() { [[ $("$pg_config" --cc) == *conda* ]]; }

# Most of the compiler's time goes into headers, so a build from scratch is far quicker with a folder's files as one.
join_folders() {
    local path joined
    for path in $(cd "$root" && find src -name '*.cpp' -printf '%h\n' | sort -u); do
        joined=$(printf '#include "%s"\n' "$root/$path"/*.cpp)
        mkdir -p "$1/$path"
        [ "$joined" = "$(cat "$1/$path/joined.cpp" 2>/dev/null)" ] || echo "$joined" >"$1/$path/joined.cpp"
    done
}

make_module() {
    local folder=$build/$server quirks=()
    # Links instead of VPATH, which would pick up what a plain `make` built in the checkout for another server.
    mkdir -p "$folder"
    ln -sfn -t "$folder" "$root"/{Makefile,pg_braid.control,include,sql}
    if [ "${JOINED:-}" = on ]; then join_folders "$folder"; else ln -sfn -t "$folder" "$root/src"; fi
    if from_conda; then
        # conda's PGXS names a compiler that is not installed, with flags that GCC 12 rejects,
        # and the headers of its 18 include a file that glibc has dropped.
        [ -e "$folder/xlocale.h" ] || echo '#include <locale.h>' >"$folder/xlocale.h"
        quirks=(CC=gcc CXX=g++ CFLAGS=-O2 "CXXFLAGS=-O2 -g -fno-strict-aliasing -fwrapv")
    fi
    # The default server gets the build that users run, since a precompiled header hides a missing include.
    [ "$server" = 15 ] || quirks+=(-f "$root/scripts/precompile.mk")
    make --silent --no-print-directory -j"$(nproc)" -C "$folder" -f Makefile \
        PG_CONFIG="$pg_config" "${quirks[@]}" "$@" >&2
}

build_module() {
    say "Building pg_braid for $("$pg_config" --version)"
    make_module all
}

# Configures the CMake project in a folder, with any further options.
configure_cmake() {
    need_packages g++ cmake ninja-build libboost-dev libpq-dev
    cmake -S "$root" -G Ninja --log-level=WARNING -B "$@" >/dev/null
}

# Builds unit_tests, server_tests or bench in $build/programs.
build_program() {
    mkdir -p "$build"
    (
        flock 9 # Runs on different servers share the folder.
        [ -e "$build/programs/build.ninja" ] || configure_cmake "$build/programs" -DBRAID_SANITIZE=ON
        say "Building $1"
        ninja --quiet -j"$(nproc)" -C "$build/programs" "$1" >&2
    ) 9>"$build/programs.lock"
}
