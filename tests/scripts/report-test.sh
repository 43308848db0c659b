#!/usr/bin/env bash
# pmpiaccel report: on files whose sums are known, on bad files, and on what the tools really write.
set -u
# shellcheck source=tests/scripts/harness.sh
. "$(dirname "$0")/harness.sh"
# shellcheck source=tests/scripts/report-names.sh
. "$(dirname "$0")/report-names.sh"

report() { run ./pmpiaccel report "$@"; }

# Like says, but a space stands for many.
shows() { says "${@// / +}"; }

# Lets a pattern span the lines of the last output.
join_lines() { tr '\n' ' ' <"$scratch/out" >"$scratch/joined" && mv "$scratch/joined" "$scratch/out"; }

report "$reports/after.json"
expect "the job's share" shows '^MPI calls of solver on 4 ranks$' '^solver 0.4.0 4 10.0 s 1.50 s 15.0% .*after.json$'
expect "by call, in stages" shows '^call calls time per call of job GPU work late ranks transfer in MPI$' \
  '^MPI_Allreduce 64000 4.00 s 62.5 µs 10.0% 800 ms 1.40 s 1.80 s 0$'
expect "by route, with the rest in MPI" shows '^staged 1200 2.00 s 1.67 ms 5.0% 300 ms 200 ms 0 1.50 s$'
expect "by size" shows '^MPI_Allreduce 1 KiB oneshot 20000 1.00 s 50.0 µs ' '^MPI_Send 0 B pmpi 8 .*<0.1% '
expect "by communicator" shows '^rows 20800 1.80 s ' '^MPI_COMM_WORLD 44000 3.00 s ' '^- 408 1.20 s '
join_lines
expect "fallbacks, costliest first, and nothing else" shows \
  'fell back -+ [a-z ]*MPI_Scan staged 400 1.20 s 3.0% Why: the call has no GPU route Cure: Use a coll[^:]* MPI_Alltoallv staged 800 800 ms 2.0% Why: [^:]*: Pack [^:]*$'

sed -E 's/"communicator": "[^"]*"/"communicator": ""/' "$reports/before.json" >"$scratch/unnamed.json"
report "$scratch/unnamed.json"
expect "no fallback" shows '^Nothing.$'
expect "no names, no table of them" lacks communicator
echo '{"format": 1, "ranks": 1, "routes": []}' >"$scratch/idle.json"
report "$scratch/idle.json"
expect "a job without calls" shows 'made no call'
report "$scratch/idle.json" "$reports/after.json" --html "$scratch/idle.html" --json
expect "compared with one that has some" shows '"speedup": null'
echo '{"format": 1, "ranks": 1, "routes": [{"call": "MPI_Bcast", "route": "ring", "reason": "",
  "calls": 7, "bytes": 7, "seconds": 7, "parts": []}]}' >"$scratch/no-parts.json"
report "$scratch/no-parts.json"
expect "a row with an empty list of parts" shows '^MPI_Bcast 7 7.00 s 1.00 s$'

report "$reports/after.json" --json
join_lines
expect "the same facts as JSON" shows '"kind": "job"' '"share_of_job": 0.150(05|049)' '"cure": "Pack the data' \
  '"route": "staged", "calls": 1200, "seconds": 2.0,[^}]*"waiting_seconds": 0.2,[^}]*"mpi_seconds": 1.5' \
  '"call": "MPI_Allreduce", "up_to_bytes": 1024, "route": "oneshot"' '"communicator": null'

report "$reports/release-0.3.json"
expect "a report from 0.3" shows '^MPI calls of a job on 4 ranks' '^- - 4 - 1.63 s - ' \
  '^MPI_Allreduce oneshot 40000 2.00 s 50.0 µs$' '^MPI_Allreduce 44000 6.00 s ' '^MPI_Send pmpi 8 ' \
  'Why: no GPU route' 'Cure: .pmpiaccel explain'
expect "claims no stages" lacks 'late ranks|in MPI'

report "$reports/before.json" "$reports/after.json"
expect "two jobs with different ranks" shows '^first .* 2 15.0 s .*before.json$' '^second .* 4 10.0 s '
expect "compared by call" shows '^MPI_Allreduce staged 32000 266 µs oneshot\+twoshot 64000 62.5 µs 4.25x yes$' \
  '^MPI_Alltoallv staged 400 500 µs staged 800 1.00 ms 0.50x no$'
expect "and by size" shows '^ 8 B staged 20000 100 µs oneshot 40000 25.0 µs 4.00x yes$' '^1 MiB .* 5.00x yes$'
expect "calls that only one job made" shows '^MPI_Bcast staged 2 500 µs - - - - -$' '^MPI_Scan - - - staged 400 '
report "$reports/before.json" "$reports/after.json" --json
join_lines
expect "a comparison as JSON" shows \
  '"call": "MPI_Allreduce", "up_to_bytes": 1048576, "first": \{ "routes": "staged",[^]]*"speedup": 5.0, "route_changed": true'
report "$reports/release-0.3.json" "$reports/after.json"
expect "0.3 is compared by call" shows 'has no sizes' '^MPI_Allreduce oneshot\+staged 44000 136 µs .* 2.18x yes$'

csv=$reports/figures.csv
report "$csv"
expect "the best peer at each size" shows '^allreduce, 2 ranks on 1 x Test GPU$' \
  '^ size speed-up best peer pmpiaccel pmpiaccel-ring other MPI, "tuned" staged-by-hand$' \
  '^ 8 B 4.00x staged-by-hand 10.0 µs 5.00 µs 70.0 µs 40.0 µs$' '^ 1 MiB 0.50x other MPI, "tuned" 400 µs '
expect "failures as words" shows '^1000 B 4.00x .* 12.0 µs wrong crashed 48.0 µs$' '^64 MiB hung .* hung - 9.00 ms 52.0 ms$' \
  '8 B - - 20.0 µs missing$'
expect "the geometric mean and the worst" shows '^Test GPU 1 2 allreduce 3 1 2.00x 0.50x 1 MiB$' \
  '^Test GPU 1 4 allreduce 0 0 - - -$'
expect "a row of no bytes" shows '^ 0 B 31.2 ns$'
report "$csv" --json
cp "$scratch/out" "$scratch/figures.json"
join_lines
expect "a benchmark as JSON" shows '"worst": 0.5, "worst_bytes": 1048576' \
  '"ranks": 2, "call": "allreduce", "bytes": 1000, "speedup": 4.0, [^{]*"microseconds": \{ "pmpiaccel": 12.0, "pmpiaccel-ring": "wrong"'

# reads_alike DESCRIPTION FILE...
reads_alike() {
  report "${@:2}" --json
  expect "$1" cmp -s "$scratch/out" "$scratch/figures.json"
}
as_saved_on_windows() { printf '\xef\xbb\xbf' && sed 's/$/\r/' "$1"; }
reads_alike "a byte order mark and CRLF, from a pipe" <(as_saved_on_windows "$csv")
reads_alike "files joined by cat" <(head -n 9 "$csv" && as_saved_on_windows <(sed 2,9d "$csv") && cat "$csv")
reads_alike "a title and blank rows" <(printf 'Times,,\n\n' && sed 's/$/\n,,,,,,\n/' "$csv")
reads_alike "quotes, spaces and capitals" <(sed -E '1s/.*/\U&/; 2!s/^([^,]*),([^,]*),/"\1" , "\2", /' "$csv")
reads_alike "other columns, in another order" <(sed -E 's/^([^,]*),(.*),([^,]*)$/\3,note,\2,\1/' "$csv")
reads_alike "semicolons" <(sed 's/,/;/g; s/MPI;/MPI,/' "$csv")
reads_alike "tabs" <(sed 's/,/\t/g; s/MPI\t/MPI,/' "$csv")
reads_alike "ours in one file and the peers in another" <(grep -E '^gpu|pmpiaccel' "$csv") <(grep -v pmpiaccel "$csv")
report "$csv" <(sed -n '1p; 3s/10.0000/7/p' "$csv")
expect "a measurement in both files" shows 'pmpiaccel pmpiaccel \(second file\) ' '^ 8 B .* 10.0 µs 7.00 µs '
report <(cat "$csv" && sed -n '3s/10.0000/8/p' "$csv")
expect "a measurement twice in one" shows 'leaves out 1 row' '^ 8 B 5.00x staged-by-hand 8.00 µs '
report <(as_saved_on_windows "$reports/after.json")
expect "JSON from Windows" shows '^MPI_Allreduce 64000 '

report "$csv" --markdown "$scratch/docs/new"
expect "Markdown makes its folder, and prints nothing" lacks .
plot='figures-allreduce-2-ranks-on-1-x-test-gpu.svg'
run cat "$scratch/docs/new/figures.md"
expect "it has the tables" shows '^\| Test GPU \| 1 \| 2 \| allreduce \| 3 \| 1 \| 2.00x \| 0.50x \| 1 MiB \|$' \
  '^\| 64 MiB \| hung \|' "^!\[allreduce, 2 ranks on 1 x Test GPU\]\($plot\)$"
run cat "$scratch/docs/new/$plot"
expect "a plot has a point for each time" test "$(grep -o '<circle' "$scratch/out" | wc -l)" = 12
expect "no line crosses a failure" test "$(sed -n '/<g stroke/,$p' "$scratch/out" | grep -o '<line' | wc -l)" = 6
expect "and the legend names it" shows '>pmpiaccel \(gaps: hung\)<'
report <(sed 's/,1,4,/ 2,1,2,/; s/GPU 2/gpu/' "$csv") --markdown "$scratch/alike"
expect "plots with like titles" test "$(find "$scratch/alike" -name '*.svg' | wc -l)" = 2

write_hostile_files "$scratch"
controls=$'[\x01-\x09\x0b-\x1f\x7f\xff]|\xc2[\x80-\x9f]|\xe2\x80\xae'
for input in job.json figures.csv; do
  report "$scratch/$input"
  expect "$input: names are printed" grep -Fq "$hostile�[31m�" "$scratch/out"
  expect "$input: without controls" lacks "$controls"
  report "$scratch/$input" --json --html "$scratch/page.html" --markdown "$scratch/$input.d"
  expect "$input: nor are any in JSON" lacks "$controls"
  run cat "$scratch/page.html" "$scratch/$input.d"/*.svg
  expect "$input: no markup in HTML and SVG" lacks "<script|<img|&lt;|$controls"
  run cat "$scratch/$input.d"/*.md
  expect "$input: nor in Markdown" lacks "(^|[^\\])(<|&lt|\\[a|\\|\\\\\\[)|$controls"
  expect "$input: where names are escaped" grep -Fq 'ran=1\>\&lt;\|\[a\](b)' "$scratch/out"
done
cp "$csv" "$scratch/a b)"$'\e.csv'
report "$scratch/a b)"$'\e.csv' --markdown "$scratch/odd"
expect "a file's name in a link" grep -Fq '](a%20b%29%1B-allreduce-2' "$scratch/odd/a b)"$'\e.md'
report "$scratch/no"$'\e\n'such
expect "and in a message" refused 1 'no��such: No such file'

# bad DESCRIPTION PATTERN: the file is on standard input.
bad() {
  cat >"$scratch/bad"
  report "$scratch/bad"
  expect "refuses $1" refused 1 "/bad:$2"
}
bad "an empty file" ' the file is empty' </dev/null
bad "half a report" '.* line 6, column' < <(head -n 5 "$reports/after.json")
bad "a later format" '.*format is 2' < <(sed 's/"format": 1/"format": 2/' "$reports/after.json")
bad "a negative time" '.*"seconds" is not a number' < <(sed 's/"seconds": 1,/"seconds": -1,/' "$reports/after.json")
bad "other JSON" '.*"routes" is not a list' <<<'{"format": 1, "ranks": 1, "routes": 3}'
bad "deep nesting" '.*nested more than 32' < <(yes '{"a\"]":[' | head -n 100000)
bad "UTF-16" '.*UTF-16' < <(iconv -t UTF-16 "$csv")
bad "rows above the header" '2: expected .* header' < <(sed 1d "$csv" && cat "$csv")
bad "other text" '1: expected .*pmpiaccel-bench --csv' <<<'call bytes samples microseconds'
bad "a header alone" ' no row' < <(head -n 2 "$csv")
bad "a missing column" '1: .*no column "ranks"' < <(sed 1s/ranks/n/ "$csv")
bad "a column twice" '1: .*more than one column "bytes"' < <(sed '1s/$/,bytes/' "$csv")
bad "a short row" '4: the row has 6 cells' < <(sed 4s/,12.0000// "$csv")
bad "a decimal comma" '4: the row has 8 cells' < <(sed 4s/12.0/12,0/ "$csv")
bad "an open quote" '20: .*closing quote' < <(sed '20s/cuda/"cuda/' "$csv")
bad "a rounded size" '5: bytes is "1.05E\+06"' < <(sed 5s/1048576/1.05E+06/ "$csv")
bad "a row without a name" '3: implementation is ""' < <(sed 3s/pmpiaccel// "$csv")
for time in nan inf -1 1e300 12us fast; do
  bad "a time of $time" "3: microseconds is \"$time\"" < <(sed "3s/10.0000/$time/" "$csv")
done
bad "too many lines" '66: more than 64' < <(head -n 1 "$csv" && seq -f 'GPU,1,2,bcast,8,mpi%g,1' 65)
report /dev/zero
expect "refuses a file without end" refused 1 'larger than 16 MiB'
report "$scratch"
expect "refuses a folder" refused 1 'Is a directory'
report "$reports/after.json" "$csv"
expect "refuses a job with a benchmark" refused 1 "can't be compared"
report "$scratch/job.json" --html "$scratch/./job.json"
expect "refuses to overwrite its input" refused 1 'is an input'
report "$csv" --html "$scratch/none/page.html"
expect "a page that can't be written" refused 1 "can't write .*page.html"
report "$csv" --markdown "$scratch/job.json"
expect "a folder that can't be made" refused 1 "can't make the folder"
report
expect "no file" refused 2 FILE
report "$csv" "$csv" "$csv"
expect "three files" refused 2 'report --help'

PMPIACCEL_REPORT=$scratch/demo.json run ./simrun -n 3 ./demo
report "$scratch/demo.json"
expect "the demo's report" shows '^MPI calls of .*demo on 3 ranks' '^MPI_Allreduce [0-9]+ K?i?B oneshot ' '^MPI_COMM_WORLD '
PMPIACCEL_ROUTE=staged PMPIACCEL_REPORT=$scratch/staged.json run ./simrun -n 2 ./demo
report "$scratch/staged.json" "$scratch/demo.json"
expect "against staging" shows 'B staged .* oneshot .*x yes$'
PMPIACCEL_REPORT=stderr run ./simrun -n 1 ./demo
cp "$scratch/err" "$scratch/table"
bad "the table from stderr" '.*PMPIACCEL_REPORT=FILE' <"$scratch/table"
run ./simrun -n 2 ./pmpiaccel-bench --csv --against-pmpi --name pmpiaccel --memory heap --calls allreduce \
  --sizes 8,1K --samples 5 --batch 1 --rotate 64K
cp "$scratch/out" "$scratch/bench.csv"
report "$scratch/bench.csv"
expect "the benchmark's own CSV" shows ' 2 allreduce/heap 2 0 [0-9.]+x ' '^1 KiB [0-9.]+x pmpi '

finish
