#!/usr/bin/env bash
# The table of targets, from made-up times whose ratios are known.
set -u
# shellcheck source=tests/scripts/harness.sh
. "$(dirname "$0")/harness.sh"

table() { run awk -v large=65536 -v first_mib="2:32.0" -f "$(dirname "$0")/targets.awk" "$1"; }

sed 's/^/gpu,/' >"$scratch/times.csv" <<'END'
gpus,ranks,call,bytes,implementation,microseconds
1,1,copy,262144,cuda,160
1,2,allreduce,8,pmpiaccel,10
1,2,allreduce,8,pmpiaccel-shared,1
1,2,allreduce,8,staged-by-hand,30
1,2,allreduce,8,another-mpi,20
1,2,allreduce,8,a-third-mpi,crashed
1,2,allreduce,65536,pmpiaccel,100
1,2,allreduce,65536,pmpiaccel-staged,500
1,2,allreduce,65536,staged-by-hand,800
1,2,alltoallv-even,8,pmpiaccel,10
1,2,alltoallv-even,8,staged-by-hand,9
1,2,alltoallv-sparse,8,pmpiaccel,10
1,2,alltoallv-sparse,8,staged-by-hand,100
1,4,single-launch,1024,ring,7
1,4,single-launch:empty,1024,ring,5
1,4,single-launch,65536,ring,100
1,4,single-launch:limit,65536,ring,75
2,2,allreduce,8,pmpiaccel-nccl,18
2,2,allreduce,8,nccl-by-hand,15
1,2,iallreduce:alone,65536,pmpiaccel,100
1,2,iallreduce:work,65536,pmpiaccel,110
1,2,iallreduce:both,65536,pmpiaccel,115
1,2,allreduce:first,65536,pmpiaccel,60000
END

table "$scratch/times.csv"
while IFS='|' read -r target measured verdict; do
  expect "target $target" ended_with 0 out "^$target .*  $measured +$verdict$"
done <<'END'
3|4.00x, least 2.00x, of 2|met
4|3.00x, least 0.90x, of 2|MISSED
5|80%|met
6|1.40x, 75%|met
7|3.00 us added|MISSED
8|1.60x|MISSED
9|95%|met
10|60.0 ms, 32.0 MiB|MISSED
END

for name in 'Simulated GPU' 'REHEARSAL on a GPU'; do
  table <(sed "s/^gpu,/$name,/" "$scratch/times.csv")
  expect "no verdict for $name" \
    test "$status.$(grep -c least "$scratch/out").$(grep -cE '(met|MISSED)$' "$scratch/out")" = 0.2.0
done

# with ROW...: the table when these rows are added.
with() { table <(cat "$scratch/times.csv" && printf '%s\n' "$@"); }

with gpu,1,2,iallreduce,8,pmpiaccel,hung
expect "a failure of ours misses the target" ended_with 0 out '^3 .* no time in 1 of its rows +MISSED$'

with gpu,1,2,allreduce/double,8,{pmpiaccel\,20,another-mpi\,10}
expect "doubles count" ended_with 0 out '^3 .* 2.00x, least 0.50x, of 3 +MISSED$'

with 'gpu with MPS,1,2,allreduce,8,'{pmpiaccel\,4,another-mpi\,5}
expect "MPS has a table of its own" ended_with 0 out '^3 .* 1.25x, least 1.25x, of 1 +MISSED$'
expect "MPS leaves the other table alone" ended_with 0 out '^3 .* 4.00x, least 2.00x, of 2 +met$'

table /dev/null
expect "all eight are listed with no times" test "$(grep -c 'not measured' "$scratch/out")" = 8

finish
