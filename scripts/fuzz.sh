#!/usr/bin/env bash
# Fuzzes one parser for ten minutes in 1 GiB: scripts/fuzz.sh TARGET [FOLDER OF EXAMPLES] [libFuzzer's flags]
set -euo pipefail

# Cargo calls this script back to compile Weir's own packages, which alone get coverage counters.
if [[ "${1##*/}" == rustc ]]; then
  exec "$@" -Copt-level=1 -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares}
fi

script=$(realpath "$0")
target=$1
built=${CARGO_TARGET_DIR:-${script%/scripts/*}/target}
RUSTC_WORKSPACE_WRAPPER=$script cargo build --quiet --locked --workspace --bin "fuzz-$target"
mkdir -p "$built/fuzz/$target"
exec "$built/debug/fuzz-$target" -max_total_time=600 -rss_limit_mb=1024 -timeout=60 -max_len=4096 \
  -artifact_prefix="$built/fuzz/$target-" "$built/fuzz/$target" "${@:2}"
