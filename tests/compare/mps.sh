# shellcheck shell=bash disable=SC2034,SC2154 # the variables are shared with compare.sh's other files
# An MPS daemon of the comparison's own, for the first GPU. It changes none of the GPU's settings.

mps_control=nvidia-cuda-mps-control
mps_id=''

has_mps() { $simulator || command -v "$mps_control" >/dev/null; }

tell_mps() { timeout 3 "$mps_control" <<<"$1" 2>>"$log"; }

start_mps() {
  local _
  mkdir -p "$CUDA_MPS_PIPE_DIRECTORY"
  # In the foreground, and so in a process group that timeout ends with its server.
  CUDA_MPS_LOG_DIRECTORY=$scratch timeout --kill-after=2 "$part_seconds" "$mps_control" -f \
    >>"$log" 2>&1 </dev/null &
  mps_id=$!
  for _ in {1..20}; do
    [[ ! -e $CUDA_MPS_PIPE_DIRECTORY/control ]] || return 0
    sleep 0.1
  done
}

stop_mps() {
  [[ -n $mps_id ]] || return 0
  tell_mps quit >>"$log"
  kill "$mps_id" 2>/dev/null
  wait "$mps_id" 2>/dev/null
  mps_id=''
  rm -rf "$CUDA_MPS_PIPE_DIRECTORY"
}

# A client that finds no daemon quietly runs without MPS. The server that a first one leaves shows
# that this one did.
mps_serves() {
  local who=pmpiaccel
  watch_job false 1 bare "$programs/pmpiaccel-bench" --calls copy --sizes 8 --samples 1 || return 2
  [[ $outcome == missing && $(tell_mps get_server_list) =~ ^[0-9]+ ]]
}

# with_mps COMMAND...: under a new server, since a client that was killed may have spoiled the last.
with_mps() {
  local status=0
  if $simulator; then
    SIM_MPS=1 "$@"
    return
  fi
  start_mps
  # The daemon's only GPU is number 0 to its clients.
  CUDA_VISIBLE_DEVICES=0 mps_serves
  case $? in
    0) CUDA_VISIBLE_DEVICES=0 "$@" || status=1 ;;
    1) echo "  MPS doesn't start: see $log" ;;
    2) status=1 ;;
  esac
  stop_mps
  return "$status"
}
