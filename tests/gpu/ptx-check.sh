#!/bin/sh
# Checks in each kernel's PTX what no run on a CPU can show.
ptx=${1:-src/kernels/kernels.ptx}
passed=0 failed=0

# expect some|no|COUNT WHAT PATTERN [EXCEPTION]: about the lines of $kernel.
expect() {
  count=$(sed -n "/\.entry pmpiaccel_$kernel(/,/^}/p" "$ptx" | grep -E "$3" | grep -cvE "${4:-^$}")
  case $1:$count in
    some:[1-9]* | no:0 | "$count:$count") passed=$((passed + 1)) ;;
    *)
      failed=$((failed + 1))
      echo "FAILED: $kernel has $count $2, expected $1"
      ;;
  esac
}

sixteen_bytes='\.global(\.[a-z]+)*\.(v4\.[bfsu]32|v2\.[bfsu]64)'
acquire='\bld\.acquire\.sys\.[bu]64'
release='\bst\.release\.sys\.[bu]64'
relaxed='\.relaxed\.sys\.[bu]64'

every_kernel() {
  expect some '16-byte loads' "\\bld$sixteen_bytes"
  expect some '16-byte stores' "\\bst$sixteen_bytes"
  expect no 'loads through the read-only cache' '\bld\.global\.nc'
  expect no 'uses of local memory' '\.local\b'
  expect no 'calls, whose code this would miss' '\bcall\b'
  expect no 'fused multiply-adds' '\b(fma|mad)(\.[a-z]+)*\.b?f(16|32|64)'
  # Without a rounding mode, ptxas is free to fuse these.
  expect no 'sums or products that may be fused' '\b(add|sub|mul)(\.ftz)?\.f(32|64)'
  expect no 'volatile accesses' '\.volatile\b'
  expect no 'flags at a narrower scope or size' '\b(ld|st)\.(acquire|release|relaxed)\.' \
    '\.sys\.[bu]64|st\.relaxed\.gpu\.[bu]32'
  # Only the count of finished blocks stays within one GPU.
  if [ "$kernel" = copy_rows ]; then counts=no; else counts=1; fi
  expect $counts 'counts of finished blocks' '\batom\.add\.acq_rel\.gpu\.u32'
  expect $counts 'atomic updates' '(^|[[:space:]])(atom|red)\.'
}

# The entry points come from the PTX, so a new kernel fails until it has a case here.
kernels=$(sed -n 's/.*\.entry pmpiaccel_\(.*\)(.*/\1/p' "$ptx")
for kernel in $(printf '%s\n' ring twoshot direct oneshot shared_reduce shared_scatter shared_move copy_rows "$kernels" | sort -u); do
  every_kernel
  case $kernel in
    ring | twoshot | direct)
      expect some 'acquiring loads' "$acquire"
      expect some 'releasing stores' "$release"
      expect no 'relaxed stores to flags' "\\bst$relaxed"
      # Each wait has one relaxed load, of the abort flag, and one sleep.
      expect some 'sleeps' '\bnanosleep'
      expect "$count" 'relaxed loads' "\\bld$relaxed"
      ;;
    oneshot)
      expect 1 'releasing stores' "$release"
      expect no 'acquiring loads or fences' "$acquire|\\b(fence|membar)"
      expect 4 'relaxed stores, one for each word of a pack' "\\bst$relaxed"
      expect 17 'relaxed loads: four packs and the abort flag' "\\bld$relaxed"
      ;;
    shared_reduce | shared_scatter | shared_move)
      expect 1 'releasing stores' "$release"
      expect no 'waits' '\bld\.(acquire|relaxed)|\bnanosleep'
      ;;
    copy_rows) expect no 'flags or waits' '\.(acquire|release|relaxed)|\bnanosleep' ;;
    *) expect no 'entry points without a case here' '\.entry' ;;
  esac
done
echo "ptx-check: $passed passed, $failed failed"
[ "$failed" = 0 ]
