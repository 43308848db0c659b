#!/usr/bin/env bash
# tally.sh BUILD: shows the closing line of each suite that `make check` ran there, and adds them up.
# Fails if a test failed or none ran.
set -euo pipefail

passed=0
failed=0
criterion='Synthesis: Tested: [0-9]+ \| Passing: ([0-9]+) \| Failing: ([0-9]+)'
plain='([0-9]+) passed, ([0-9]+) failed'

while read -r result; do
  log=${result%.trs}.log
  verdict=$(sed -n 's/^:test-result: //p' "$result")
  line=$(grep -aE "$criterion|$plain" "$log" | tail -n 1 || true)
  if [[ $line =~ $criterion || $line =~ $plain ]]; then
    good=${BASH_REMATCH[1]} bad=${BASH_REMATCH[2]}
  else # a program that doesn't count its tests is one test
    good=0 bad=0 line=$verdict
    if [[ $verdict == PASS ]]; then good=1; fi
  fi
  if [[ $verdict != PASS && $verdict != SKIP ]]; then
    echo "--- the end of $log"
    tail -n 40 "$log"
    echo ---
    ((bad > 0)) || bad=1
  fi
  name=$(basename "${log%.log}" .sh)
  echo "$name: ${line#"$name: "}"
  passed=$((passed + good)) failed=$((failed + bad))
done < <(find "$1" -name '*.trs' | sort)

echo "$passed passed, $failed failed"
((passed > 0 && failed == 0))
