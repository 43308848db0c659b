#!/usr/bin/env bash
# Rehearses the single-launch harness on the simulator. It checks its own results; no time counts.
set -u
# shellcheck source=tests/scripts/harness.sh
. "$(dirname "$0")/../scripts/harness.sh"

export LD_LIBRARY_PATH=$PWD/sim SIM_SMS=16
harness=(timeout 120 tests/gpu/single-launch --copy 1M --samples 1)

run "${harness[@]}" --sizes 1K,100004
expect "three kernels, three job sizes, two sizes" has_lines 0 18 '^(oneshot|twoshot|ring) +[248] '
expect "the times are called meaningless" ended_with 0 out 'SIMULATOR.*meaningless'

run "${harness[@]}" --ranks 3 --sizes 8 --csv
expect "CSV" has_lines 0 9 '^[^,]+,1,3,single-launch(:empty|:limit)?,8,[a-z]+,[0-9.]+$'

SIM_SMS=3 run "${harness[@]}" --ranks 4
expect "too small a GPU is refused" ended_with 1 err 'fewer SMs than ranks'

finish
