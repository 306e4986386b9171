# shellcheck shell=bash
# The servers to build against, each fetched on first use:
#   15          Debian's packages (a newer Debian gives its own version)
#   16, 17, 18  conda-forge
#   15-assert, 18-assert
#               Debian's source packages, built with assertions, and with the server's own test suites
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

servers=${BRAID_SERVERS:-/var/tmp/pg_braid-servers}

debian_version() {
    apt-cache depends postgresql 2>/dev/null | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p' || true
}

debian_pg_config() {
    if ! command -v apt-get >/dev/null; then
        command -v "${PG_CONFIG:-pg_config}" ||
            die "install a PostgreSQL server (15 to 18) with its contrib modules and development files"
        return
    fi
    local version
    [ -n "$(debian_version)" ] || as_root apt-get update -qq >&2
    version=$(debian_version)
    [ -n "$version" ] || die "apt knows no postgresql package"
    if [ ! -x "/usr/lib/postgresql/$version/bin/postgres" ]; then
        # Left alone, the server package would create a cluster and start it as a service.
        need_packages postgresql-common
        local setting=/etc/postgresql-common/createcluster.d/pg_braid.conf status=0
        as_root install -D -m 644 /dev/stdin "$setting" <<<'create_main_cluster = false'
        need_packages "postgresql-$version" || status=$?
        as_root rm "$setting"
        [ "$status" = 0 ] || die "could not install postgresql-$version"
    fi
    need_packages "postgresql-server-dev-$version"
    echo "/usr/lib/postgresql/$version/bin/pg_config"
}

fetch_conda_server() {
    command -v micromamba >/dev/null ||
        die "PostgreSQL $1 comes from conda-forge, which needs micromamba on PATH; install it, or use SERVER=15"
    say "Fetching PostgreSQL $1 from conda-forge"
    local packages=("postgresql=$1")
    [ "$1" != 18 ] || packages+=(pgvector)
    micromamba create --yes --quiet --prefix "$servers/$1" --channel conda-forge "${packages[@]}"
}

# Downloads into the current folder through a private source list, which leaves the system's apt set-up alone.
download_debian_source() {
    local version=$1 release=forky mirror
    [ "$version" != 15 ] || release=bookworm
    [ -n "$(debian_version)" ] || as_root apt-get update -qq
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    [ -n "$mirror" ] || die "apt has no Debian mirror to take the server's source from"
    echo "deb-src $mirror $release main" >sources.list
    mkdir -p lists/partial
    local options=(-qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
    apt-get "${options[@]}" update
    apt-get "${options[@]}" source --download-only "postgresql-$version/$release"
}

build_assert_server() (
    need_packages build-essential bison flex bzip2 perl pkg-config zlib1g-dev liblz4-dev
    say "Building PostgreSQL ${1%-*} with assertions; this takes some minutes, once"
    sources=$(mktemp -d)
    trap '[ $? = 0 ] || tail -n 30 "$sources/log" >&2; rm -rf "$sources"' EXIT
    cd "$sources"
    touch log
    download_debian_source "${1%-*}"
    # Only the upstream archive: Debian's patches would send the modules to /usr/lib, whatever the prefix.
    tar -xf postgresql-*.orig.tar.bz2 --strip-components=1
    {
        ./configure --prefix="$servers/$1" --enable-cassert --without-readline --without-icu --with-lz4 CFLAGS=-Og
        make -j"$(nproc)" install
        make -C src/test/regress install-tests
        for folder in src/test/isolation \
            contrib/{amcheck,auto_explain,bloom,pg_buffercache,pg_stat_statements,pg_trgm,pg_walinspect} \
            contrib/{postgres_fdw,test_decoding}; do
            make -j"$(nproc)" -C "$folder" install
        done
        mkdir "$servers/$1/lib/postgresql/isolation"
        cp -R src/test/isolation/{specs,expected,isolation_schedule} "$servers/$1/lib/postgresql/isolation"
    } >log 2>&1
)

# Runs FETCH NAME unless the server is cached. The marker makes an interrupted attempt start afresh.
cached_pg_config() {
    local fetch=$1 name=$2
    local home=$servers/$name
    if [ ! -x "$home/bin/pg_config" ] || [ -e "$home.incomplete" ]; then
        mkdir -p "$servers"
        (
            flock 9
            [ ! -x "$home/bin/pg_config" ] || [ -e "$home.incomplete" ] || exit 0
            touch "$home.incomplete"
            rm -rf "$home"
            "$fetch" "$name"
            rm "$home.incomplete"
        ) 9>"$home.lock" >&2
    fi
    echo "$home/bin/pg_config"
}

# Prints the path of a server's pg_config.
find_server() {
    case $1 in
    15) debian_pg_config ;;
    16 | 17 | 18) cached_pg_config fetch_conda_server "$1" ;;
    15-assert | 18-assert) cached_pg_config build_assert_server "$1" ;;
    *) die "unknown server '$1': choose 15, 16, 17, 18, 15-assert or 18-assert" ;;
    esac
}
