# shellcheck shell=bash
# Sourced by the tests of pmpiaccel report.

reports=$(dirname "${BASH_SOURCE[0]}")/reports

# It would end each element that it may be in, run a script, fetch a file, and be a Markdown link.
hostile='</title></text></svg>"><script>ran=1</script><img src=x onerror=ran=1>&lt;|[a](b)'

# write_hostile_files DIR: job.json and figures.csv, with that and a terminal's controls in each name.
write_hostile_files() {
  local json=${hostile//\"/\\\"}'\u001b[31m\u009b\u202e\n' csv=${hostile//\"/\"\"}$'\e[31m\xff\n.'
  local job figures name
  job=$(<"$reports/after.json")
  for name in solver rows 0.4.0 MPI_Allreduce twoshot; do job=${job//"\"$name\""/"\"$json\""}; done
  echo "${job/'"the call has no GPU route"'/"\"$json\", \"cure\": \"$json\""}" >"$1/job.json"
  figures=$(<"$reports/figures.csv")
  for name in 'Test GPU' allreduce staged-by-hand; do figures=${figures//"$name"/"\"$csv\""}; done
  echo "$figures" >"$1/figures.csv"
}
