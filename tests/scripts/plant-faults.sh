#!/usr/bin/env bash
# plant-faults.sh BUILD [PATTERN]: puts each fault of planted-faults.txt whose name matches into the
# source, one at a time, and fails unless the tests catch them all. BUILD must be up to date. The source
# is put back afterwards. With TEST_PLANTED=list, it only checks that each fault still has its place.
set -uo pipefail
build=$(realpath "$1")
top=$(realpath "$(dirname "$0")/../..")
saved=$(mktemp)
log=$build/plant-faults.log
spoilt=
export MPIEXEC_TIMEOUT=20 # a hang is a catch too

restore() {
  [[ -z $spoilt ]] || cat "$saved" >"$spoilt"
  spoilt=
}
trap 'restore; rm -f "$saved"' EXIT

# try TESTS: prints what became of the fault.
try() {
  local target=libpmpiaccel.so command=(tests/mpi/mpi-suite -j2 --fail-fast --filter "@($1)")
  case $1 in
    unit) target=tests/unit/unit-suite command=(tests/unit/unit-suite --fail-fast) ;;
    race) target=tests/gpu/race-check command=("$top/tests/gpu/race-check.sh") ;;
  esac
  # The simulator doesn't run the fatbin.
  if ! make -C "$build" -j"$(nproc)" -o src/kernels/kernels.fatbin "$target" >"$log" 2>&1; then
    echo "DOESN'T BUILD"
  elif env -C "$build" "${command[@]}" >"$log" 2>&1; then
    echo SURVIVED
  else
    echo caught
  fi
}

status=0
while read -r name <&3; do
  [[ $name == [a-z]* ]] || continue
  { read -r _ file && IFS= read -r old && IFS= read -r new && read -r _ tests; } <&3
  [[ $name =~ ${2:-.} ]] || continue
  old=$(printf %b "${old:4}")
  source=$(<"$top/$file")
  if [[ $source != *"$old"* ]]; then
    outcome="HAS NO PLACE"
  elif [[ ${TEST_PLANTED:-} == list ]]; then
    outcome=listed
  else
    cp "$top/$file" "$saved"
    spoilt=$top/$file
    printf '%s\n' "${source/"$old"/"$(printf %b "${new:4}")"}" >"$spoilt"
    outcome=$(try "$tests")
    restore
  fi
  echo "$outcome: $name"
  [[ $outcome == [a-z]* ]] || status=1
done 3<"$top/tests/scripts/planted-faults.txt"
exit "$status"
