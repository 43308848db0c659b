#!/usr/bin/env bash
# sanitize.sh BUILD [PATTERN]: runs the suites of a build that was configured
# --with-sanitizer. PATTERN chooses among their tests, as in '@(threads|progress)/*'.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
cd "$1"
# The second preloads the library without the sanitizer's runtime, which can't work.
pattern=${2:-'!(huge/*|loading/is_silent_in_any_process)'}

# In files, so that a report counts even in a job that is meant to fail.
reports=$PWD/reports
rm -rf "$reports"
mkdir "$reports"
# Some tests crash on purpose, or ask for more memory than there is.
common=log_path=$reports/report:handle_segv=0:allocator_may_return_null=1
# GCC 12's runtime can misread a block of thread-local storage, and its leak check then crashes.
common+=:intercept_tls_get_addr=0
export ASAN_OPTIONS=$common:detect_stack_use_after_return=1:quarantine_size_mb=64:${ASAN_OPTIONS:-}
export LSAN_OPTIONS=suppressions=$here/ucx-leaks.supp:print_suppressions=0:${LSAN_OPTIONS:-}
export UBSAN_OPTIONS=$common:print_stacktrace=1:print_summary=1:${UBSAN_OPTIONS:-}
export TSAN_OPTIONS=$common:suppressions=$here/thread.supp:${TSAN_OPTIONS:-}
# UCX would patch the memory calls that the sanitizers have taken over.
export UCX_MEM_EVENTS=no

# The sanitizers' fixed memory layouts clash with the address randomisation of newer Linux kernels.
start=()
if setarch -R true 2>/dev/null; then start=(setarch -R); fi
runtime=$(sed -n 's/^SANITIZER_RUNTIME = //p' Makefile)
status=0
# Criterion maps memory where ThreadSanitizer allows none.
if [[ $runtime != *tsan* ]]; then
  "${start[@]}" env LD_PRELOAD="$runtime" tests/unit/unit-suite -j"$(nproc)" --filter "$pattern" || status=1
fi
"${start[@]}" tests/mpi/mpi-suite -j"$(nproc)" --filter "$pattern" || status=1

count=$(find "$reports" -type f | wc -l)
if ((count > 0)); then
  grep -rh '^SUMMARY' "$reports" | sort | uniq -c || true
  status=1
fi
echo "$count processes left a sanitizer's report in $reports"
exit "$status"
