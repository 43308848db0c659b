#!/usr/bin/env bash
# Runs `pmpiaccel tune` on the simulator, and jobs that load tuning files. No time is asserted.
set -u
# shellcheck source=tests/scripts/harness.sh
. "$(dirname "$0")/harness.sh"

file=$scratch/tuning.toml
tune=(./pmpiaccel tune --output "$file" --samples 2)

# table CALL RANKS NODES: "FROM ROUTE" for each range of that table in $file, in bytes.
table() {
  awk -F'"' -v wanted="[[$1]] $2 $3" '
    /^\[\[/ { scope = $0 }
    /^(ranks|nodes) = / { sub(/.*= /, ""); scope = scope " " $0 }
    scope == wanted && /from/ { print $2, $4 }' "$file" | numfmt --from=iec
}

# route_at BYTES: the route of the last range on stdin that begins no later.
route_at() { awk -v bytes="$1" '$1 <= bytes { route = $2 } END { print route }'; }

# takes CALL RANKS NODES SIZE:ROUTE...: a job that loads $file reports these routes and no others.
# Each size is called equally often, so the bytes of a route tell which sizes it served.
takes() {
  local call=$1 ranks=$2 nodes=$3 pairs=("${@:4}") blocks=1
  if [[ $call == alltoallv ]]; then call=alltoallv-even blocks=$ranks; fi
  run env PMPIACCEL_TUNING="$file" PMPIACCEL_REPORT=stderr ./simrun -n "$ranks" --nodes "$nodes" \
    ./pmpiaccel-bench --samples 1 --calls "$call" --sizes "$(IFS=, && echo "${pairs[*]%:*}")"
  ((status == 0)) && diff <(
    printf '%s\n' "${pairs[@]}" |
      awk -F: '{ bytes[$2] += $1 } END { for (route in bytes) print route, bytes[route] }' | sort
  ) <(
    awk -v sizes=${#pairs[@]} -v blocks="$blocks" '
      /^MPI_/ { calls += $3; bytes[$2] += $4 }
      END { for (route in bytes) print route, bytes[route] / blocks / (calls / sizes) }' \
      "$scratch/err" | sort
  )
}

# follows_table CALL RANKS NODES SIZE...
follows_table() {
  local size pairs=()
  for size in "${@:4}"; do pairs+=("$size:$(table "${@:1:3}" | route_at "$size")"); done
  takes "${@:1:3}" "${pairs[@]}"
}

# measured ROUTES...: the columns of the tables of times in $file.
measured() { diff <(printf '%s\n' "$@") <(sed -n 's/^# *size *//p' "$file" | tr -s ' ' ,); }

# The command, with no launcher and no GPU

run ./pmpiaccel --version
expect "a version" ended_with 0 out '^pmpiaccel [0-9]+\.[0-9]+\.[0-9]+$'
run ./pmpiaccel --help
expect "help with an example" ended_with 0 out '^  mpiexec .* pmpiaccel tune'
run ./pmpiaccel tune --help
expect "tune's own help" ended_with 0 out '--max SIZE'

while IFS='|' read -r arguments message; do
  read -ra words <<<"$arguments"
  run env UCX_TLS=self,sm ./pmpiaccel "${words[@]}"
  expect "'$arguments' is refused" said_once 2 "$message"
done <<'CASES'
|subcommand is required
tuen|not expected: tuen
tune --max 4x|"4x" is not a size
tune --min 1M --max 1K|larger than --max
tune --calls scan|"scan" is not one of allreduce, reduce,
tune --seconds 0|not in range
tune|needs two ranks or more
CASES

run ./simrun -n 2 ./pmpiaccel tune --maximum 8
expect "one message for all ranks" said_once 2 'not expected'

# Tuning

# The user's settings neither steer it nor stop it, although $file is not there yet.
run env PMPIACCEL_TUNING="$file" PMPIACCEL_ROUTE=staged PMPIACCEL_STRICT=1 \
  ./simrun -n 3 --no-preload "${tune[@]}" --min 1K --max '8 KiB'
expect "tune shows its progress" ended_with 0 err '^\[ 8/8\] alltoallv +8K: [a-z]+ [0-9.]+, '
expect "the routes of three GPUs" \
  measured staged,nccl,ring,oneshot,twoshot,hierarchical staged,nccl,direct,hierarchical
expect "a refusal is recorded" grep -q '^# shared is left out: .*one GPU' "$file"
expect "sizes that weren't measured are left to auto" \
  test "$(table allreduce 3 1 | sed -n '1s/ .*//p; $p' | xargs)" = '1024 16384 auto'
for call in allreduce alltoallv; do
  expect "$call follows its table" follows_table "$call" 3 1 1024 2048 4096 8192
done

others=reduce,reduce_scatter,reduce_scatter_block,alltoall,allgather,allgatherv,bcast,gather,gatherv
others+=,scatter,scatterv
run ./simrun -n 2 ./pmpiaccel tune -o "$scratch/others.toml" --samples 1 --min 64 --max 64 --calls $others
expect "the other calls get tables" \
  test "$status.$(sed -n 's/^\[\[\(.*\)\]\]$/\1/p' "$scratch/others.toml" | paste -sd,)" = "0.$others"

cp "$file" "$scratch/first"
run ./simrun -n 2 --gpus 1 "${tune[@]}" --max 16 --calls MPI_Alltoallv
expect "a second shape is added" cmp -n "$(wc -c <"$scratch/first")" "$file" "$scratch/first"
expect "NCCL is left out on a shared GPU" grep -q '^# nccl is left out' "$file"
run ./simrun -n 3 "${tune[@]}" --min 64 --max 64 --calls allreduce
expect "a shape that is tuned again is replaced" \
  test "$(table allreduce 3 1 | cut -d' ' -f1 | xargs).$(grep -c '^# Measured' "$file")" = '64 128.3'

rm "$file"
run env SIM_NCCL_VERSION=0 ./simrun -n 2 "${tune[@]}" --max 8
expect "a machine without NCCL" \
  measured staged,ring,oneshot,twoshot,hierarchical staged,direct,hierarchical

# Failures

cp "$file" "$scratch/first"
run env LD_PRELOAD="$PWD/tests/scripts/.libs/skip_allreduce.so" ./simrun -n 2 "${tune[@]}" --max 8
expect "a wrong result" ended_with 1 err 'wrong result from allreduce of 8 bytes on the route staged'
expect "it leaves the file as it was" cmp "$file" "$scratch/first"

run ./simrun -n 2 ./pmpiaccel tune --output "$scratch/missing/file"
expect "an unwritable path, before measuring" said_once 1 "can't write .*missing/file.*No such"
run ./simrun -n 2 --gpus 0 "${tune[@]}"
expect "no GPU" said_once 1 'no usable GPU'
run env PMPIACCEL_ENABLE=0 ./simrun -n 2 "${tune[@]}"
expect "the library switched off" said_once 1 'PMPIACCEL_ENABLE'
echo 'title = "something else"' >"$file"
run ./simrun -n 2 "${tune[@]}"
expect "another kind of file is not overwritten" said_once 1 'tuning.toml:1: '
expect "no temporary file stays" test -z "$(find "$scratch" -name '.pmpiaccel*')"

# Files written by hand

cat >"$file" <<'TOML'
format = 1
[[MPI_Allreduce]]
nodes = 1
ranges = [
  { from = 16, route = "ring" },
  { from = "1K", route = "nccl" },
  { from = "2K", route = "shared" },
]
[[alltoallv]]
ranks = 2
ranges = [{ from = 0, route = "staged" }, { from = "1 KiB", route = "nccl" }]
[[alltoallv]]
nodes = 2
ranges = [{ from = 0, route = "nccl" }, { from = "1K", route = "staged" }]
[[allreduce]]
nodes = 2
ranges = [
  { from = 0, route = "nccl" },
  { from = "1K", route = "staged" },
  { from = "2M", route = "bcube" },
]
TOML
for call in allreduce iallreduce allreduce-init; do
  PMPIACCEL_STRICT=1 expect "$call on either side of each boundary, and where the route refuses" \
    takes "$call" 2 1 12:oneshot 16:ring 1020:ring 1024:nccl 2048:oneshot
done
expect "an Alltoallv goes by its blocks" takes alltoallv 2 1 1020:staged 1024:nccl
expect "a table for other ranks" takes alltoallv 3 1 1020:direct
PMPIACCEL_ROUTE=twoshot expect "PMPIACCEL_ROUTE goes first" takes allreduce 2 1 16:twoshot

# shellcheck disable=SC2016 # each rank's shell expands these
on_one_rank=(sh -c '[ "$PMI_RANK" != "$0" ] || export PMPIACCEL_TUNING="$1"; shift; exec "$@"')
small_job=(./pmpiaccel-bench --samples 1 --calls allreduce --sizes 16)
run env PMPIACCEL_TUNING="$scratch/missing" PMPIACCEL_REPORT=stderr \
  ./simrun -n 2 "${on_one_rank[@]}" 0 "$file" "${small_job[@]}"
expect "only rank 0 opens a file" ended_with 0 err '^MPI_Allreduce +ring'
run ./simrun -n 2 "${on_one_rank[@]}" 1 "$file" "${small_job[@]}"
expect "a setting on rank 1 alone" said_once 0 'PMPIACCEL_TUNING is ignored: it is set on rank 1'

# Two nodes

if has_nodes; then
  expect "a table for two nodes" \
    takes allreduce 4 2 1020:nccl 1024:staged 2097148:staged 2097152:bcube
  expect "an Alltoallv on two nodes" takes alltoallv 4 2 1020:nccl 1024:staged 65536:staged
  rm "$file"
  run ./simrun -n 4 --nodes 2 "${tune[@]}" --min 1K --max 4K
  expect "the routes of two nodes" \
    measured staged,nccl,hierarchical,netring,bcube staged,nccl,hierarchical
  for call in allreduce alltoallv; do
    expect "$call follows its table on two nodes" follows_table "$call" 4 2 1024 2048 4096
  done
fi

printf 'format = 1\n[[allreduce]]\nranges = [{ from = 64K, route = "ring" }]\n' >"$file"
run env PMPIACCEL_TUNING="$file" ./simrun -n 3 "${small_job[@]}"
expect "a mistake stops the job" said_once 1 'tuning.toml:3: 64K needs quotes'

finish
