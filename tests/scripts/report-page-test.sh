#!/usr/bin/env bash
# The pages of pmpiaccel report in Chromium, narrow and wide, light and dark.
set -u
# shellcheck source=tests/scripts/harness.sh
. "$(dirname "$0")/harness.sh"
# shellcheck source=tests/scripts/report-names.sh
. "$(dirname "$0")/report-names.sh"

if ! chromium=$(command -v chromium); then
  echo "Skipped: chromium is not installed."
  exit 77
fi

# page NAME FILE...: scripts are let in, so that only the escaping keeps them from running. The
# page's policy still blocks every fetch, which the listener notes.
page() {
  local listener='<script>onsecuritypolicyviolation = () => { window.fetched = 1 }</script>'
  run ./pmpiaccel report "${@:2}" --html "$scratch/$1.html"
  expect "$1 is written" sed -i "/Content-Security-Policy/s|\">|; script-src 'unsafe-inline'\">$listener|" \
    "$scratch/$1.html"
}
write_hostile_files "$scratch"
page job "$reports/after.json"
page old "$reports/release-0.3.json"
page comparison "$reports/before.json" "$reports/after.json"
page benchmark "$reports/figures.csv"
page hostile-job "$scratch/job.json"
page hostile-comparison "$scratch/job.json" "$scratch/job.json"
page hostile-benchmark "$scratch/figures.csv"
run ./pmpiaccel report "$scratch/figures.csv" --markdown "$scratch"
mv "$(find "$scratch" -name 'figures-*.svg' | head -n 1)" "$scratch/plot.svg"

# Has every fault that the probe looks for.
sed 's|<h1>|<script>ran=1</script><img src=x><svg width=0></svg><p style="min-width:2000px">\&nbsp;</p>&|
  s|<rect x="1.00%"|<rect x="90%"|; s|color:#e2e7ec|color:#333|' "$scratch/job.html" >"$scratch/spoilt.html"

cp "$reports/probe.html" "$scratch"
pages=(job.html old.html comparison.html benchmark.html hostile-{job,comparison,benchmark}.html plot.svg)
HOME=$scratch run timeout 300 "$chromium" --headless --no-sandbox --disable-gpu --disable-dev-shm-usage \
  --disable-background-networking --disable-component-update --no-first-run --no-proxy-server \
  --host-resolver-rules='MAP * ~NOTFOUND' --allow-file-access-from-files --user-data-dir="$scratch/profile" \
  --dump-dom "file://$scratch/probe.html?$(IFS=, && echo "${pages[*]},spoilt.html")"

for view in '360 dark' '1200 light'; do
  for name in "${pages[@]}"; do
    expect "$name at $view" ended_with 0 out "^$name $view: [1-9][0-9]* plots, faults: none$"
  done
done
as_dumped=$(sed 's/&/\&amp;/g; s/</\&lt;/g; s/>/\&gt;/g' <<<"$hostile")
for name in hostile-{job,comparison,benchmark}.html; do
  expect "$name shows names as text" grep -Fq "$name shows: $as_dumped" "$scratch/out"
done
expect "the probe finds faults" ended_with 0 out \
  '^spoilt.html 360 dark: .*faults: ran fetched foreign overflow empty clipped contrast$'

finish
