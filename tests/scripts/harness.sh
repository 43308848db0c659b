# shellcheck shell=bash
# Sourced by the shell tests, which `make check` starts in the build folder.

passed=0
failed=0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export MPIEXEC_TIMEOUT=60

# run COMMAND...: keeps its exit status in $status, and its output in $scratch/out and $scratch/err.
run() {
  status=0
  "$@" >"$scratch/out" 2>"$scratch/err" </dev/null || status=$?
}

# expect DESCRIPTION COMMAND...: one test, which passes if the command succeeds.
expect() {
  local description=$1
  shift
  if "$@"; then
    passed=$((passed + 1))
    echo "ok: $description"
  else
    failed=$((failed + 1))
    echo "FAILED: $description (the last run ended with status $status)"
    cat "$scratch/out" "$scratch/err"
  fi
}

# ended_with STATUS out|err PATTERN: a fact about the last run.
ended_with() { ((status == $1)) && grep -Eq -- "$3" "$scratch/$2"; }

# says PATTERN...: the last run succeeded, and each pattern matches a line.
says() {
  local pattern
  for pattern; do ended_with 0 out "$pattern" || return; done
}

# has_lines STATUS COUNT PATTERN: the last run ended so, and the pattern matches that many lines.
has_lines() { ((status == $1)) && [[ $(grep -Ec -- "$3" "$scratch/out") == "$2" ]]; }

# said_once STATUS PATTERN: the last run ended so, and this is all that it wrote to stderr.
# Open MPI's launcher adds lines of its own.
said_once() {
  ended_with "$1" err "$2" && (($(grep -c "$(has_nodes || echo ^pmpiaccel)" "$scratch/err") == 1))
}

lacks() { ((status == 0)) && ! LC_ALL=C grep -Eq -- "$1" "$scratch/out"; }

# refused STATUS PATTERN: with one line, and nothing on stdout.
refused() { ended_with "$1" err "$2" && [[ ! -s $scratch/out && $(wc -l <"$scratch/err") == 1 ]]; }

# took CALL=ROUTE...: the last run's report on stderr has exactly these, besides calls on host memory.
# A call for large counts stands for the plain one.
took() {
  diff <(printf '%s\n' "$@" | sort) \
    <(awk '$1 ~ /^MPI_/ && $2 != "pmpi" { sub(/_c$/, "", $1); print $1 "=" $2 }' "$scratch/err" | sort -u)
}

# Whether simrun can make several nodes, which takes MPICH's launcher.
has_nodes() { grep -q "^family='mpich'" start-ranks; }

finish() {
  echo "$(basename "$0" .sh): $passed passed, $failed failed"
  ((failed == 0))
}
