# shellcheck shell=bash disable=SC2034,SC2154 # the variables are shared with compare.sh's other files
# A round is some work that all implementations do in turn, with $ranks ranks on $used GPUs. Each row
# is saved as it comes, under its key: all columns but the last.

declare -A recorded

read_figures() {
  local row
  merge_rows /dev/null
  recorded=()
  while read -r row; do recorded[${row%,*}]=${row##*,}; done <"$figures"
}

# record KEY VALUE
record() {
  recorded[$1]=$2
  echo "$1,$2" >>"$figures"
}

# keys_of IMPLEMENTATION CALLS SIZES, in the benchmark's order.
keys_of() {
  local call bytes
  for call in $2; do
    for bytes in $3; do echo "$label,$used,$ranks,$call$call_suffix,$bytes,$1"; done
  done
}

# lacking KEY...: prints those with no row, and fails if there is none.
lacking() {
  local key none=1
  for key; do [[ -n ${recorded[$key]:-} ]] || { echo "$key" && none=0; }; done
  return "$none"
}

# fill VALUE KEY...: for those with no row.
fill() {
  local key
  for key in "${@:2}"; do [[ -n ${recorded[$key]:-} ]] || record "$key" "$1"; done
}

# begin_round NAME KEY...: an earlier run's rows are kept only if they are of this build, and are
# either complete or of this machine. So one round never mixes machines.
begin_round() {
  local name="$label, $ranks ranks on $used: $1" journal=${figures%.csv}.rounds began
  shift
  touch "$journal"
  began=$(grep -F "$name|" "$journal" | tail -n 1)
  echo "$name"
  if ! $again && [[ $began == "$name|$build_id|"* ]]; then
    if [[ $began == *"|$machine_id" ]] || ! lacking "$@" >/dev/null; then return; fi
  fi
  printf '%s,\n' "$@" | grep -vFf - "$figures" >"$figures.new"
  mv "$figures.new" "$figures"
  echo "$name|$build_id|$machine_id" >>"$journal"
  read_figures
}

# summarise KEY...: one line on the rows of $who. Counts it if ours failed.
summarise() {
  local key counts
  counts=$(for key; do echo "${recorded[$key]}"; done | sed 's/^[0-9.]*$/timed/' | sort | uniq -c |
    awk '{ printf "%s%s %s", (NR > 1 ? ", " : ""), $1, $2 }')
  echo "  $who: $counts"
  if [[ $who == pmpiaccel* && $counts =~ crashed|hung|wrong ]]; then failed=$((failed + 1)); fi
}

# Takes the benchmark's rows for the keys in $wanted. It knows neither $label nor the type.
take_row() {
  local key=$label,${1#*,}
  if [[ $1 == gpu,gpus,* ]]; then started=true && return; fi
  if [[ $1 == '# '* ]]; then note_first_call "$ranks" <<<"$1"; fi
  [[ $1 =~ $row_pattern && ${key%,*} =~ ^(.*)(,[^,]+,[^,]+)$ ]] || return
  key=${BASH_REMATCH[1]}$type_suffix${BASH_REMATCH[2]}
  [[ $'\n'$(lacking "${wanted[@]}")$'\n' == *$'\n'$key$'\n'* ]] && record "$key" "${1##*,}"
}

# run_as_who ON-LINE PROGRAM [ARGUMENT...]
run_as_who() {
  local mode=bare
  if [[ ${how_of[$who]} == preload ]]; then mode=preload; fi
  # shellcheck disable=SC2086 # a list of words
  watch_job "$1" "$ranks" "$mode" ${settings_of[$who]} "${@:2}"
}

# try_rows CALLS SIZES: one job. A failure is that of the first row that it didn't give, or of all
# if it never got as far as a call.
try_rows() {
  local wanted started=false via=${how_of[$who]/preload/mpi} first
  if $host; then via=mpi; fi
  mapfile -t wanted < <(keys_of "$who" "$1" "$2")
  run_as_who take_row "${mpi_of[$who]}/build/pmpiaccel-bench" --csv --name "$who" --via "$via" \
    --calls "${1// /,}" --sizes "${2// /,}" "${bench_options[@]}" || return
  first=$(lacking "${wanted[@]}") || return 0
  if $started; then record "${first%%$'\n'*}" "$outcome"; else fill "$outcome" "${keys[@]}"; fi
}

# sizes_lacking CALL SIZES
sizes_lacking() {
  local own
  mapfile -t own < <(keys_of "$who" "$1" "$2")
  lacking "${own[@]}" | awk -F, '{ print $(NF - 1) }'
}

# finish_call CALL SIZES: after each failure it goes on from the other end of the sizes. Three jobs
# in a row with no time show that the call doesn't work, and its other sizes stay `missing`.
finish_call() {
  local left before fruitless=0 order=-n
  left=$(sizes_lacking "$1" "$2")
  while [[ -n $left ]] && ((fruitless < 3)); do
    try_rows "$1" "$(sort "$order" <<<"$left" | paste -sd' ')" || return
    before=$(wc -w <<<"$left") left=$(sizes_lacking "$1" "$2")
    if ((before - $(wc -w <<<"$left") > 1)); then fruitless=0; else fruitless=$((fruitless + 1)); fi
    if [[ $order == -n ]]; then order=-rn; else order=-n; fi
  done
}

# time_calls CALLS SIZES: in one job, unless something fails.
time_calls() {
  local call
  if [[ $(lacking "${keys[@]}" | wc -l) == "${#keys[@]}" ]]; then try_rows "$1" "$2" || return; fi
  for call in $1; do finish_call "$call" "$2" || return; done
}

can_run() {
  [[ -x ${mpi_of[$who]}/build/pmpiaccel-bench ]] || return
  [[ $who != *nccl* ]] || { $has_nccl && ! $host; }
}

# round NAME IMPLEMENTATIONS RUN CALLS SIZES: RUN gets the last two, and has $who and its $keys.
round() {
  local who keys
  mapfile -t keys < <(for who in $2; do keys_of "$who" "$4" "$5"; done)
  begin_round "$1" "${keys[@]}"
  for who in $2; do
    mapfile -t keys < <(keys_of "$who" "$4" "$5")
    if can_run && lacking "${keys[@]}" >/dev/null; then
      if $mps; then with_mps "${@:3}"; else "${@:3}"; fi || return
    fi
    fill missing "${keys[@]}"
    summarise "${keys[@]}"
  done
}
