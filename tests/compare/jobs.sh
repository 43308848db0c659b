# shellcheck shell=bash disable=SC2034,SC2154 # the variables are shared with compare.sh's other files
# Runs one job of one implementation, whatever the job does, and says how it ended.

implementations=()
declare -A mpi_of how_of settings_of
job_id=''

implementation() {
  implementations+=("$1")
  mpi_of[$1]=$root/peers/$2 how_of[$1]=$3 settings_of[$1]=${*:4}
  if [[ $2 == ours ]]; then mpi_of[$1]=$root; fi
}

# start_job RANKS preload|bare [VARIABLE=VALUE...] PROGRAM [ARGUMENT...], with the MPI of $who.
# The ranks write straight to the pipe, because a launcher may drop their last lines when one
# crashes. They leave their ids, because it may also leave them running.
start_job() {
  use_packed_mpi "${mpi_of[$who]}"
  # shellcheck disable=SC2016 # each rank's shell expands these
  describe_job "$1" "$2" sh -c 'echo $$ >>"$0/ranks" && exec env "$@" >"$0/pipe" 2>&1' "$scratch" "${@:3}"
  exec timeout --kill-after=2 "$part_seconds" "${job[@]}"
}

# Sets $status.
end_job() {
  local rank
  [[ -n $job_id ]] || return 0
  $job_ended || kill "$job_id" 2>/dev/null
  wait "$job_id" 2>/dev/null
  status=$? job_id=''
  while read -r rank; do
    # By now the id may be another process's.
    if [[ /proc/$rank/fd/1 -ef $scratch/pipe ]]; then kill -KILL "$rank" 2>/dev/null; fi
  done <"$scratch/ranks"
}

# watch_job ON-LINE ARGUMENT-OF-start_job...
# ON-LINE is given each line of output, and succeeds if that was progress. Sets $outcome, which is
# `missing` for a job that ended well, since it stands for any row that the job didn't give.
# Fails if the part's time ran out first.
watch_job() {
  local line pipe status due=$((SECONDS + limit)) lines=0 in_time=true begun=''
  ((SECONDS < deadline)) || return
  outcome=''
  echo "== $who on $2 ranks: ${*:4}" >>"$log"
  rm -f "$scratch/pipe" && mkfifo "$scratch/pipe" && : >"$scratch/ranks"
  start_job "${@:2}" >"$scratch/pipe" 2>&1 </dev/null &
  job_id=$! job_ended=false
  exec {pipe}<"$scratch/pipe"
  while true; do
    if IFS= read -r -t 1 -u "$pipe" line; then
      line=$begun$line begun=''
      if "$1" "$line"; then due=$((SECONDS + limit)); fi
      if [[ $line == *': wrong result from '* || $line == *', WRONG' ]]; then outcome=wrong; fi
      # Before 2.30, NCCL takes no two ranks on a GPU.
      if [[ $line == *'for each rank): invalid usage' ]] && ((used < ranks)); then outcome=missing; fi
      if ((lines++ < 400)); then printf '%s\n' "$line" >>"$log"; fi
    elif (($? > 128)) && kill -0 "$job_id" 2>/dev/null; then
      begun+=$line
    else
      job_ended=true
      break
    fi
    ((SECONDS <= due)) || { : "${outcome:=hung}" && break; }
    ((SECONDS < deadline)) || { in_time=false && break; }
  done
  end_job
  exec {pipe}<&-
  # A peer that can't be loaded hasn't had the chance to crash.
  if ((status == 127)) && [[ $who != pmpiaccel* ]]; then outcome=missing; fi
  if ((status == 0)); then : "${outcome:=missing}"; else : "${outcome:=crashed}"; fi
  echo "== ended with status $status" >>"$log"
  $in_time
}
