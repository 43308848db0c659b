#!/usr/bin/env bash
# The wrappers against mpi.h, and docs/calls.md against the wrappers and the routes.
set -u
# shellcheck source=tests/scripts/harness.sh
. "$(dirname "$0")/harness.sh"
export LC_ALL=C

# Their untyped pointers are values, state for callbacks, results or the MPI's own memory: no data of
# the program's is moved through them.
no_buffer='^MPI_(T_.*|.*_(get|set)_attr|Attr_(get|put)|.*[Kk]eyval(_create)?|(Get_a|A)ddress|Grequest_start'
no_buffer+='|Register_datarep|(Alloc|Free)_mem|Win_(allocate.*|shared_query|detach)|Buffer_detach'
no_buffer+='|.*_detach_buffer|File_.*_end|Abi_.*)(_c)?$'

tr '\n;' ' \n' <tests/scripts/mpi.i | grep -v typedef |
  sed -En 's/.*[^[:alnum:]_](MPI_[[:alnum:]_]+) *\([^()]*void *\*.*/\1/p' |
  grep -Ev "$no_buffer" | sort -u >"$scratch/declared"
nm --dynamic --defined-only --just-symbols libpmpiaccel.so | sort >"$scratch/exported"

run grep -Ecx 'MPI_(Send|Allreduce|Compare_and_swap|File_write_at_all|Psend_init)' "$scratch/declared"
expect "the calls of mpi.h are found" ended_with 0 out '^5$'
run comm -23 "$scratch/declared" "$scratch/exported"
expect "each call that takes a buffer is wrapped" test ! -s "$scratch/out"

tr -d '`' <"$(dirname "$0")/../../docs/calls.md" | awk -F ' *[|] *' '
  $3 ~ /(staged|refused)$/ { for (i = split($2, calls, ", "); i > 0; --i) print calls[i] "\t" $3 }' |
  sort >"$scratch/documented"
tests/scripts/list-calls | sort >"$scratch/served"
run diff "$scratch/documented" "$scratch/served"
expect "the manual says how each call is served" test "$status" = 0 -a -s "$scratch/served"

finish
