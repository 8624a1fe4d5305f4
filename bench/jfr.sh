#!/usr/bin/env bash
# Times the JFR audit against the JDK's RecordingFile, on a 200 MB recording and on a small one.
#
#   bench/jfr.sh [RECORDING...]
#
# JAVA_HOME names the JDK that records and reads (default: the one on the path). The recordings are
# made on the first run and kept in JFR_BENCH_DIR. Needs GNU time.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
work=${JFR_BENCH_DIR:-$target/bench-jfr}
jdk_bin=${JAVA_HOME:+$JAVA_HOME/bin/}
rounds=7

mkdir -p "$work"
cargo build --quiet --release --manifest-path "$root/Cargo.toml"
"${jdk_bin}javac" -d "$work" "$root/bench/jfr/JfrBench.java"
jdk=("${jdk_bin}java" -cp "$work" JfrBench)
ours=("$target/release/jtfarm" jfr check)

if (($# == 0)); then
    [[ -s $work/large.jfr ]] || "${jdk[@]}" write "$work/large.jfr" 4400000
    [[ -s $work/small.jfr ]] || "${jdk[@]}" write "$work/small.jfr" 4000
    set -- "$work/large.jfr" "$work/small.jfr"
fi

# Adds a line of wall, user and system seconds to the file $1.
timed() {
    local TIMEFORMAT='%3R %3U %3S' LC_NUMERIC=C
    { time "${@:2}" >/dev/null; } 2>>"$1"
}

# The median of the awk expression $2 over the file $1.
median() {
    awk "{ print $2 }" "$1" | sort -g | sed -n "$((rounds / 2 + 1))p"
}

"${jdk_bin}java" -version 2>&1 | sed -n 1p
for file in "$@"; do
    # These runs also bring the file into the page cache.
    expected=$(command time -f %M -o "$work/jdk.memory" "${jdk[@]}" read "$file")
    found=$(command time -f %M -o "$work/ours.memory" "${ours[@]}" "$file" | sed -n '1s/.*: \([0-9]*\) event.*/\1/p')
    if [[ $found != "$expected" ]]; then
        echo "$file: jtfarm counts $found events and the JDK $expected" >&2
        exit 1
    fi

    rm -f "$work"/{jdk,ours}.times
    for ((round = 0; round < rounds; round++)); do
        timed "$work/jdk.times" "${jdk[@]}" read "$file"
        timed "$work/ours.times" "${ours[@]}" "$file"
    done

    echo
    echo "$(basename "$file"): $(wc -c <"$file") bytes, $found events, median of $rounds"
    for side in jdk ours; do
        echo "$(median "$work/$side.times" '$1') $(median "$work/$side.times" '$2 + $3') $(<"$work/$side.memory")"
    done | awk '
        { wall[NR] = $1; cpu[NR] = $2 }
        { printf "  %-14s %6.3f s wall %6.3f s CPU %6.1f MB resident\n", NR == 1 ? "RecordingFile" : "jfr check", $1, $2, $3 * 1024 / 1e6 }
        END { printf "  %-14s %6.1f x wall %6.1f x CPU\n", "speed-up", wall[1] / wall[2], cpu[1] / cpu[2] }'
done
