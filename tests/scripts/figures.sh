# shellcheck shell=bash disable=SC2154 # machine.sh sets the variables
# Sourced by gpu-check and compare: the CSV in $figures, and the table of targets made from it.

row_pattern='^[^,]+(,[0-9]+){2},[^,]+,[0-9]+,[^,]+,([0-9.]+|crashed|hung|wrong|missing)$'

# merge_rows LOG: sorts the CSV. A row in the log replaces an earlier one for the same work.
merge_rows() {
  touch "$figures"
  {
    echo gpu,gpus,ranks,call,bytes,implementation,microseconds
    grep -ahE "$row_pattern" "$1" "$figures" |
      LC_ALL=C sort --stable --unique -t, -k1,1 -k2,2n -k3,3n -k4,4 -k5,5n -k6,6
  } >"$figures.new"
  mv "$figures.new" "$figures"
}

# note_first_call RANKS: keeps the device memory that a job's output names, which no column can hold.
note_first_call() {
  local mib notes=${figures%.csv}.first-call
  mib=$(sed -n 's/^# \(.*\) MiB of device memory.*/\1/p')
  [[ -n $mib ]] || return 0
  echo "$1:$mib" >>"$notes"
  tac "$notes" | sort --stable --unique -t: -k1,1n -o "$notes"
}

show_targets() {
  [[ -f $figures ]] || return 0
  echo
  if $simulator; then echo "A rehearsal's numbers are meaningless: this only shows that the table gets filled."; fi
  awk -v large="$large" -v first_mib="$(paste -sd' ' "${figures%.csv}.first-call" 2>/dev/null)" \
    -f "$scripts/targets.awk" "$figures" | tee "$out/targets.txt"
  echo
  echo "The times are in $figures"
}
