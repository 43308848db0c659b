# Reads the benchmark's CSV and prints the speed targets beside what was measured for each.
# Each value of the gpu column gets a table, and a rehearsal's has no verdicts.
# Variables: large, a size that stands for 64 MiB; first_mib, the first call's device memory as
# "RANKS:MIB ...".

function row(number, what, target, measured, met) {
  if (measured == "") measured = "not measured"
  printf "%-3s%-58s%-30s%-36s%s\n", number, what, target, measured,
    (gpu ~ /REHEARSAL|Simulated/ || measured == "not measured" || number == "#") ? "" : met ? "met" : "MISSED"
  shown[number] = 1
}

function close_target(number, what, target) {
  if (!(number in shown)) row(number, what, target, "")
}

function time_of(gpus, ranks, call, bytes, who, key) {
  key = gpu SUBSEP gpus SUBSEP ranks SUBSEP call SUBSEP bytes SUBSEP who
  return key in time ? time[key] : 0
}

# Ours against the best of all that is not ours, at each size of the calls that match. Where ours
# gave no time the target is missed, whatever the peers did.
function speedup(number, what, calls, mean_target, least_target,
                 target, r, key, part, ratio, count, failures, logs, least, mean, measured) {
  target = sprintf("%gx, none below %gx", mean_target, least_target)
  for (r = 2; r <= most_ranks; r++) {
    count = failures = logs = 0
    for (key in tried_by_us) {
      split(key, part, SUBSEP)
      if (part[1] != gpu || part[2] != 1 || part[3] != r || part[4] !~ ("^(" calls ")(/double)?$")) continue
      if (!((key, "pmpiaccel") in time)) failures++
      else if (key in best_peer) {
        ratio = best_peer[key] / time[key, "pmpiaccel"]
        if (count++ == 0 || ratio < least) least = ratio
        logs += log(ratio)
      }
    }
    if (failures > 0) measured = "no time in " failures " of its rows"
    else if (count == 0) continue
    else measured = sprintf("%.2fx, least %.2fx, of %d", mean = exp(logs / count), least, count)
    row(number, what " against the best peer, " r " ranks", target, measured,
        !failures && mean >= mean_target && least >= least_target)
  }
  close_target(number, what " against the best peer", target)
}

function share_of_limit(what, target, r, ours, share) {
  for (r = 2; r <= most_ranks; r++) {
    if (!(ours = time_of(1, r, "allreduce", large, "pmpiaccel")) || !copy_bytes) continue
    share = 100 * r * large * copy_time / copy_bytes / ours
    row(5, what ", " r " ranks", target, sprintf("%.0f%%", share), share >= 75)
  }
  close_target(5, what, target)
}

function single_launch(target, names, k, r, small, big, empty, ratio, share) {
  split("oneshot twoshot ring", names, " ")
  for (k = 1; k <= 3; k++) {
    for (r = 2; r <= most_ranks; r++) {
      small = time_of(1, r, "single-launch", 1024, names[k])
      big = time_of(1, r, "single-launch", large, names[k])
      empty = time_of(1, r, "single-launch:empty", 1024, names[k])
      if (!small || !big || !empty) continue
      ratio = small / empty
      share = 100 * time_of(1, r, "single-launch:limit", large, names[k]) / big
      row(6, names[k] " in one launch, 1 KiB and " size ", " r " ranks", target,
          sprintf("%.2fx, %.0f%%", ratio, share), ratio <= 1.5 && share >= 70)
    }
  }
  close_target(6, "the kernels in one launch", target)
}

# At 8 bytes, where a message's own time doesn't drown the difference.
function nccl_added(what, target, r, ours, theirs) {
  for (r = 1; r <= most_ranks; r++) {
    ours = time_of(r, r, "allreduce", 8, "pmpiaccel-nccl")
    theirs = time_of(r, r, "allreduce", 8, "nccl-by-hand")
    if (!ours || !theirs) continue
    row(7, what ", " r (r == 1 ? " rank" : " ranks"), target,
        sprintf("%.2f us added", ours - theirs), ours - theirs <= 2)
  }
  close_target(7, what, target)
}

function staged(what, target, r, ours, theirs) {
  for (r = 2; r <= most_ranks; r++) {
    ours = time_of(1, r, "allreduce", large, "pmpiaccel-staged")
    theirs = time_of(1, r, "allreduce", large, "staged-by-hand")
    if (!ours || !theirs) continue
    row(8, what ", " r " ranks", target, sprintf("%.2fx", theirs / ours), theirs >= 2 * ours)
  }
  close_target(8, what, target)
}

function overlap(what, target, r, alone, work, both, share) {
  for (r = 2; r <= most_ranks; r++) {
    alone = time_of(1, r, "iallreduce:alone", large, "pmpiaccel")
    work = time_of(1, r, "iallreduce:work", large, "pmpiaccel")
    if (!(both = time_of(1, r, "iallreduce:both", large, "pmpiaccel"))) continue
    share = 100 * (1 - (both - work) / alone)
    share = share < 0 ? 0 : share > 100 ? 100 : share
    row(9, what ", " r " ranks", target, sprintf("%.0f%%", share), share >= 90)
  }
  close_target(9, what, target)
}

function first_call(what, target, words, w, part, ms) {
  split(first_mib, words, " ")
  for (w = 1; w in words; w++) {
    split(words[w], part, ":")
    if (!(ms = time_of(1, part[1], "allreduce:first", large, "pmpiaccel") / 1000)) continue
    row(10, what ", " part[1] " ranks", target, sprintf("%.1f ms, %.1f MiB", ms, part[2]),
        ms < 50 && part[2] + 0 < 64)
  }
  close_target(10, what, target)
}

function table() {
  split("", shown)
  row("#", "Work, on one GPU except for 7", "Target", "Measured")
  speedup(3, "Allreduce", "i?allreduce", 3, 1)
  speedup(4, "Alltoallv", "alltoallv-(even|skewed|sparse)", 2, 0.95)
  share_of_limit("Allreduce of " size, "75% of the copy limit")
  single_launch("1.5x empty, 70% of copy")
  nccl_added("nccl against NCCL by hand, 8 B", "2 us added")
  staged("staged against staging by hand, " size, "2x")
  overlap("Iallreduce of " size " beside CPU work", "90% overlapped")
  first_call("the first call, " size, "under 50 ms and 64 MiB")
}

BEGIN {
  FS = ","
  if (!large) large = 64 * 1048576
  size = large >= 1048576 ? large / 1048576 " MiB" : large / 1024 " KiB"
}

NR == 1 || $2 == 0 { next }

{
  if (!($1 in known)) known[machines[++machine_count] = $1] = 1
  if ($3 + 0 > most_ranks) most_ranks = $3 + 0
  work_done = $1 SUBSEP $2 SUBSEP $3 SUBSEP $4 SUBSEP $5
  if ($6 == "pmpiaccel") tried_by_us[work_done] = 1
}

$7 ~ /^[0-9.]+$/ {
  time[work_done, $6] = $7 + 0
  if ($6 !~ /^pmpiaccel/ && (!(work_done in best_peer) || $7 + 0 < best_peer[work_done])) {
    best_peer[work_done] = $7 + 0
  }
  if ($4 == "copy" && $5 + 0 > copy_bytes) {
    copy_bytes = $5 + 0
    copy_time = $7
  }
}

END {
  if (!machine_count) table()
  for (m = 1; m <= machine_count; m++) {
    print (m > 1 ? "\n" : "") (gpu = machines[m])
    table()
  }
}
