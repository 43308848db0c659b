#!/usr/bin/env bash
# `pmpiaccel run`, `info` and `check`, on the simulator, and the pages that come from their tables.
# shellcheck disable=SC2016 # the programs that are started expand these
set -u
# shellcheck source=tests/scripts/harness.sh
. "$(dirname "$0")/harness.sh"
top=$(dirname "$0")/../..

# A copy that is free of libtool's wrapper, with the library beside it.
copy_command() {
  mkdir "$1" && cp -L .libs/pmpiaccel .libs/libpmpiaccel.so.0 "$1"
}
copy_command "$scratch/bin"
pmpiaccel=$scratch/bin/pmpiaccel
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$PWD/.libs

prints() { ((status == 0)) && diff <(printf '%s\n' "$@") "$scratch/out"; }
# simulated RANKS GPUS NODES ARGUMENT...
simulated() { run ./simrun -n "$1" --gpus "$2" --nodes "$3" --no-preload "$pmpiaccel" "${@:4}"; }
# json EXPRESSION: is true of the last run's output, which is `it`.
json() { python3 -c "import json, sys; it = json.load(sys.stdin); sys.exit(not ($1))" <"$scratch/out"; }

# run

simulated 2 2 1 run --report stderr --route=allreduce=ring --strict ./demo
expect "run: the library serves the program, with its settings" took MPI_{A,Ia}llreduce=ring MPI_Alltoallv=direct

words=('' 'a b' '[1,2]' -- --help --strict info ++ '%%' '$HOME' '"')
run "$pmpiaccel" run printf '<%s>\n' "${words[@]}"
mapfile -t wanted < <(printf '<%s>\n' "${words[@]}")
expect "run: arguments as they are" prints "${wanted[@]}"
run "$pmpiaccel" run --verify -- printenv PMPIACCEL_VERIFY
expect "run: a switch, and -- before the program" prints true
PMPIACCEL_ENABLE=1 PMPIACCEL_LOG=info run "$pmpiaccel" run --enable=off --map-budget 1G \
  printenv PMPIACCEL_{ENABLE,LOG,MAP_BUDGET}
expect "run: options go before variables" prints off info 1G
LD_PRELOAD=libm.so.6 run "$pmpiaccel" run printenv LD_PRELOAD
expect "run: keeps LD_PRELOAD, and takes the library beside itself" prints "libm.so.6:$scratch/bin/libpmpiaccel.so.0"
copy_command "$scratch/a b"
LD_LIBRARY_PATH=$PWD/.libs run "$scratch/a b/pmpiaccel" run cat /proc/self/maps
expect "run: from a path with a space" says '/a b/libpmpiaccel.so.0$'

run "$pmpiaccel" run sh -c 'exit 42'
expect "run: the program's status" test "$status" = 42
run "$pmpiaccel" run demo
expect "run: no such program" said_once 127 '"demo".*needs \./'
run ./start-ranks -n 3 "$pmpiaccel" run nowhere
expect "run: one message for all ranks" test "$(grep -c "can't run" "$scratch/err")" = 1
run "$pmpiaccel" run --verify= true
expect "run: an empty value" said_once 2 'needs a value'
run "$pmpiaccel" run ./Makefile
expect "run: no program" said_once 126 'Permission denied'
run "$pmpiaccel" run
expect "run: needs a program" said_once 2 'program is required'
run "$pmpiaccel" run --rout ring true
expect "run: an unknown option" said_once 2 '--rout'
run "$pmpiaccel" run --timeout soon true
expect "run: a wrong value" said_once 2 '--timeout is "soon".* 90s'

# nearest CPU LOCAL-RANK...: the GPU of each. Four GPUs are beside CPU 0, and one beside CPU 1.
nearest() {
  local rank
  for rank in "${@:2}"; do
    HWLOC_XMLFILE=$top/tests/unit/two_sockets.xml SIM_GPUS=5 LD_LIBRARY_PATH=$PWD/sim:$LD_LIBRARY_PATH \
      SIM_BUS_IDS=0000:03:00.0,0000:04:00.0,0000:81:00.0,0000:05:00.0,0000:4a:00.0 \
      SLURM_PROCID=9 SLURM_LOCALID=$rank taskset -c "$1" \
      "$pmpiaccel" run --nearest-gpu printenv CUDA_VISIBLE_DEVICES || return
  done
}
if taskset -c 0 true && taskset -c 1 true; then
  run nearest 0 0 1 2 3
  expect "run: ranks on a socket share out its GPUs" prints 0 1 3 4
  run nearest 1 0 4
  expect "run: and leave them to those ranks" prints 2 2
  CUDA_VISIBLE_DEVICES=4,2,1 run nearest 0 0 1
  expect "run: only among the visible GPUs" prints 4 1
fi
simulated 3 3 1 run --nearest-gpu --report stderr ./demo
expect "run: ranks that each see one GPU take the GPU routes" \
  took MPI_{A,Ia}llreduce={oneshot,twoshot,nccl} MPI_Alltoallv=direct

# info

PMPIACCEL_TIMEOUT=5m simulated 1 2 1 info
expect "info: versions, GPUs and settings" says '^MPI +(MPICH|Open MPI) [0-9].*libmpi' '^CUDA +1[0-9]\.[0-9]+ +1' \
  '^NCCL +2\.[0-9.]+ +2\.' '^GPU 1 +0000:82:00.0' '^PMPIACCEL_TIMEOUT="5m" \(default: "off"\)' '^  The longest'
SIM_NCCL_VERSION=21304 simulated 1 2 1 info --json
expect "info: as JSON" json 'len(it["gpus"]) == 2 and "older" in it["versions"][2]["problem"]
  and {"name": "PMPIACCEL_LOG", "value": "warn"}.items() <= it["settings"][-2].items()'
CUDA_VISIBLE_DEVICES='' run "$pmpiaccel" info
expect "info: without a GPU" says '^No GPU'
PMPIACCEL_ORDER=any run "$pmpiaccel" info
expect "info: a wrong setting" ended_with 1 err 'PMPIACCEL_ORDER is "any"'

run "$pmpiaccel" info --markdown
expect "docs/settings.md has the table of pmpiaccel info --markdown" \
  diff "$scratch/out" <(sed -n '/^| Variable/,/^$/{/./p}' "$top/docs/settings.md")
run cat pmpiaccel.1
expect "the manual page" says '^\.SS check' 'nearest\\-gpu' 'PMPIACCEL_VERIFY' '^\.SH EXIT STATUS'

# check

# found STATUS STATE SUBJECT...
found() {
  local subject
  for subject in "${@:3}"; do ended_with "$1" out "^$2 +$subject" || return; done
}
# The only finding that depends on this machine.
usual=0
(($(df --output=avail -BM /dev/shm | tr -dc 0-9) >= 512)) || usual=3

simulated 3 3 1 check ./demo
expect "check: a GPU each" found $usual ok MPI program driver staged nccl ring oneshot twoshot direct
expect "check: routes for other jobs" found $usual unused shared netring bcube
simulated 2 1 1 check --json
expect "check: one GPU, as JSON" json '{"shared": "ok", "nccl": "unused"}.items() <=
  {f["subject"]: f["state"] for f in it["findings"]}.items()'
if has_nodes; then
  simulated 4 2 2 check
  expect "check: two nodes" found $usual ok nccl hierarchical netring bcube
  SIM_FAIL=cuIpcOpenMemHandle simulated 4 2 2 check
  expect "check: IPC is blocked on two nodes" found 3 problem hierarchical
fi
SIM_FAIL=cuIpcOpenMemHandle@1 simulated 2 2 1 check
expect "check: IPC is blocked" found 3 problem 'ring +CUDA IPC' 'direct +CUDA IPC'
expect "check: and its cure" ended_with 3 out '--ipc=host'
SIM_NCCL_VERSION=0 simulated 2 2 1 check
expect "check: no NCCL" found 3 problem 'nccl +a rank has no NCCL'
SIM_NCCL_VERSION=0 simulated 3 2 1 check
expect "check: no NCCL for ranks that share GPUs" found 3 problem NCCL
SIM_FAIL=cuDevicePrimaryCtxRetain simulated 2 2 1 check
expect "check: no context" found 1 failed GPUs
SIM_DRIVER_VERSION=11080 simulated 2 2 1 check
expect "check: an old driver" found 1 failed 'driver +it is for CUDA 11.8'
run ./simrun -n 2 --no-preload sh -c '[ "$PMI_RANK" = 0 ] || export CUDA_VISIBLE_DEVICES=; exec "$0" check' "$pmpiaccel"
expect "check: one rank has no GPU" found 1 failed 'driver +on rank 1: .*NO_DEVICE'
SIM_FAIL=ncclAllReduce@1 simulated 2 2 1 check
expect "check: a route that fails" found 1 failed nccl
LD_PRELOAD=$PWD/tests/scripts/.libs/skip_allreduce.so simulated 2 2 1 check
expect "check: a wrong result" found 1 failed oneshot
FLUX_JOB_SIZE=4 CUDA_VISIBLE_DEVICES='' run env UCX_TLS=self,sm OMPI_MCA_pml=ob1 OMPI_MCA_btl=self "$pmpiaccel" check
expect "check: another MPI's launcher" found 1 problem 'MPI +the launcher started 4'
if unshare --map-root-user --mount mount -t tmpfs small /dev/shm 2>/dev/null; then
  run unshare --map-root-user --mount sh -c 'mount -t tmpfs -o size=64m small /dev/shm && exec "$@"' sh \
    ./simrun -n 2 --no-preload "$pmpiaccel" check
  expect "check: a small /dev/shm" found 3 problem '/dev/shm +[0-9]+ MiB free'
fi

cc=$(sed -n 's/^CC = //p' Makefile)
echo 'const char* name = "MPI_COMM_WORLD"; int main(void) { return 0; }' >"$scratch/main.c"
$cc "$scratch/main.c" -o "$scratch/static \$(exit)"
$cc -shared -fPIC "$scratch/main.c" -o "$scratch/libmpi.so.99" -Wl,-soname,libmpi.so.99
$cc "$scratch/main.c" -o "$scratch/other" -Wl,--no-as-needed "$scratch/libmpi.so.99"
simulated 2 0 1 check "$scratch/static \$(exit)"
expect "check: a static link" found 1 problem 'program .*statically'
simulated 2 0 1 check "$scratch/other"
expect "check: a program for another MPI" found 1 problem 'program .*another MPI, libmpi.so.99'

finish
