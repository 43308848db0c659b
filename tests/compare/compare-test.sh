#!/usr/bin/env bash
# What the comparison records when its peers, which are mocks here, crash, hang and give wrong results.
set -u
here=$(dirname "$(realpath "$0")")
# shellcheck source=tests/scripts/harness.sh
. "$here/../scripts/harness.sh"

root=$scratch/root
csv=$scratch/results/1x-Mock-GPU.csv
export NOTES=$scratch
mkdir -p "$root"/{bin,build/examples,compare,peers}
cp -R "$here/../scripts" "$root"
cp "$here"/*.sh "$root/compare"
chmod -R u+w "$root"
for name in bin/{mpiexec,nvidia-cuda-mps-control} build/{start-ranks,pmpiaccel-bench,examples/{training,fft}}; do
  ln -s "$here/mock-program.sh" "$root/$name"
done
touch "$root/build/libpmpiaccel.so"
ln -s .. "$root/peers/mock"

# among 'NAME MPI HOW SETTING...'...: starts afresh with these implementations.
among() {
  printf 'implementation %s\n' "$@" >"$root/compare/implementations.sh"
  rm -rf "$scratch/results"
}

compare() { run "$root/compare/compare.sh" --out "$scratch/results" --ranks 2 "$@"; }

# has IMPLEMENTATION CALL VALUES: the last column of those rows, by rising size.
has() {
  diff <(echo "$3") <(awk -F, -v who="$1" -v call="$2" '$6 == who && $4 == call { print $7 }' "$csv" | paste -sd' ')
}

# gone NOTE: the processes whose ids are noted there have ended.
gone() {
  local id
  [[ -s $NOTES/$1 ]] || return
  while read -r id; do ! grep -qs '^State:.[^Z]' "/proc/$id/status" || return; done <"$NOTES/$1"
}

jobs_run() { grep -c '^== ended' "${csv%.csv}.log"; }

among 'crasher mock mpi MICROSECONDS=9 FAULTS=allreduce:3004=crash' \
  'hanger mock mpi MICROSECONDS=8 FAULTS=iallreduce:12=hang' \
  'liar mock mpi MICROSECONDS=7 FAULTS=alltoallv-even:3000076=wrong' \
  'quitter mock mpi MICROSECONDS=7 FAULTS=allreduce:12=quit' \
  'stillborn mock mpi FAULTS=start=crash' 'absent nowhere mpi' 'pmpiaccel ours preload MICROSECONDS=2'
compare --limit 4 odd
expect "failing peers don't fail the run" ended_with 0 out '^odd is complete'
expect "a crash, and the other sizes" has crasher allreduce '9.0 crashed 9.0 9.0'
expect "the calls after a crash" has crasher alltoallv-sparse '9.0 9.0 9.0 9.0'
expect "a hang, though the job keeps printing" has hanger iallreduce 'hung 8.0 8.0 8.0'
expect "the rank that hung is ended" gone hung
expect "a wrong result" has liar alltoallv-even '7.0 7.0 7.0 wrong'
expect "a job that ends without a row" has quitter allreduce 'missing 7.0 7.0 7.0'
expect "a peer that doesn't start" has stillborn alltoallv-skewed 'crashed crashed crashed crashed'
expect "a peer that isn't there" has absent allreduce 'missing missing missing missing'
expect "a heading, and one row for each piece of work" test "$(wc -l <"$csv")" = $((1 + 7 * 5 * 4))
expect "the targets are judged by the times alone" ended_with 0 out '^3 .* 3.50x, least 3.50x, of 8 +met$'

among 'peer mock mpi FAULTS=iallreduce:*=crash' 'pmpiaccel ours preload FAULTS=allreduce:64=wrong'
compare allreduce
expect "a call that never works is given up" has peer iallreduce \
  'crashed crashed crashed missing missing missing missing missing crashed'
expect "a failure of ours fails the run" ended_with 1 out 'pmpiaccel FAILED in 1 of'

among 'peer mock mpi' 'pmpiaccel ours preload FAULTS=iallreduce:3004=stall'
touch "$NOTES/stall"
began=$SECONDS
compare --seconds 16 odd
expect "a part stops in time" ended_with 3 out '^odd ran out of time'
expect "and within its seconds" test $((SECONDS - began)) -le 16
expect "what it cut short isn't a hang" has pmpiaccel iallreduce 1.0
rm "$NOTES/stall"
sed -i 's/1\.0$/5.0/' "$csv"
compare odd
expect "it goes on where it stopped" has pmpiaccel iallreduce '5.0 1.0 1.0 1.0'

# The journal's last column stands for the machine.
elsewhere() { sed -i 's/$/ elsewhere/' "${csv%.csv}.rounds"; }
elsewhere
before=$(jobs_run)
compare odd
expect "another machine keeps a complete round" test "$status.$(jobs_run)" = "0.$before"
compare --again odd
expect "--again measures it anew" has peer allreduce '1.0 1.0 1.0 1.0'
sed -i 's/1\.0$/5.0/' "$csv"
echo rebuilt >"$root/build/libpmpiaccel.so"
compare odd
expect "so does another build" has peer allreduce '1.0 1.0 1.0 1.0'
sed -i 's/1\.0$/5.0/; $d' "$csv"
elsewhere
compare odd
expect "and another machine, if the round was cut short" has peer allreduce '1.0 1.0 1.0 1.0'

among 'peer mock mpi FAULTS=fft=inexact' 'by-hand ours staging' 'pmpiaccel ours preload'
compare examples
expect "an example's time is the mean of its modes" has pmpiaccel example:fft 1500.0000
expect "an example's wrong result" has peer example:fft wrong
expect "an example that wasn't built" has peer example:cg missing

among 'nccl-by-hand ours nccl' pmpiaccel{-nccl,}' ours preload'
FAULTS='allreduce:67108864=crash' compare limits
expect "a crash in a job that has no peer" has pmpiaccel allreduce:first crashed

among 'pmpiaccel ours preload'
compare double mps-double
expect "MPS and doubles are named" grep -qx 'Mock GPU with MPS,1,2,allreduce/double,8,pmpiaccel,1.0' "$csv"
expect "the daemon is ended" gone daemons
touch "$NOTES/broken-mps"
compare mps-odd
expect "no times for an MPS that doesn't serve" has pmpiaccel allreduce 'missing missing missing missing'

mkdir "$scratch/big" && truncate --size=64M "$scratch/big/file"
# shellcheck disable=SC2016 # the inner shell expands these
run bash -c '. "$0" && xz() { cat; } && write_archive "$1" "$1.tar.xz"' "$root/scripts/archive.sh" "$scratch/big"
expect "an archive of 64 MiB is refused" ended_with 1 err 'not under 64 MiB'

# The real benchmark, under a library that spoils MPI_Allreduce.
rm -r "${root:?}"/build "$root/bin/nvidia-cuda-mps-control"
ln -s "$PWD" "$root/build"
among "spoiled ours mpi LD_PRELOAD=$PWD/tests/scripts/.libs/spoil_result.so" 'pmpiaccel ours preload'
compare --host --quick allreduce
csv=$scratch/results/host-not-figures-quick.csv
expect "the benchmark's own check is heard" has spoiled allreduce/heap 'wrong wrong'
expect "a rehearsal says so in each row" \
  test "$status.$(grep -c '^REHEARSAL on host buffers,.*[0-9]$' "$csv").$(wc -l <"$csv")" = 0.6.9

finish
