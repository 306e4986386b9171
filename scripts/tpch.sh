# shellcheck shell=bash
# The data and queries of TPC-H at scale 1, from DuckDB's generator. Later DuckDB versions download it at run time.

fetch_duckdb() {
    command -v micromamba >/dev/null || die "the TPC-H generator comes from conda-forge, which needs micromamba on PATH"
    micromamba create --yes --quiet --prefix "$1" --channel conda-forge 'python-duckdb<1.2'
}

generate_tpch() {
    local folder=$1 home=${servers:?}/duckdb number
    [ -x "$home/bin/python" ] || fetch_duckdb "$home"
    say "Generating TPC-H"
    {
        echo "SET enable_progress_bar = false; CALL dbgen(sf = 1); EXPORT DATABASE '$folder' (FORMAT csv, HEADER);"
        for number in {1..22}; do
            echo "COPY (SELECT query FROM tpch_queries() WHERE query_nr = $number)"
            echo "TO '$folder/tpch$number.sql' (FORMAT csv, HEADER false, QUOTE '', ESCAPE '');"
        done
    } | "$home/bin/python" -c 'import duckdb, sys; duckdb.execute(sys.stdin.read())' >&2
    chmod -R a+rX "$folder"
}
