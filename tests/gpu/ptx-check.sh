#!/bin/sh
# Checks in each kernel's PTX what no run on a CPU can show.
status=0

# expect FILE some|no WHAT PATTERN
expect() {
  count=$(grep -cE "$4" "$1")
  echo "$1: $count $3, expected $2"
  case $2:$count in
    some:0 | no:[1-9]* | *:) status=1 ;;
  esac
}

sixteen_bytes='\.global(\.[a-z]+)*\.(v4\.[bfsu]32|v2\.[bfsu]64)'
for file in "${@:-src/kernels/kernels.ptx}"; do
  expect "$file" some 'acquiring loads at system scope' '\bld\.acquire\.sys\.'
  expect "$file" some 'releasing stores at system scope' '\bst\.release\.sys\.'
  expect "$file" no 'flag accesses at a narrower scope' '\b(ld\.acquire|st\.release)\.(cta|cluster|gpu)'
  expect "$file" no 'relaxed or volatile stores to flags' '\bst\.(relaxed\.sys|volatile)'
  expect "$file" no 'atomic updates between GPUs' '\b(atom|red)(\.[a-z_]+)*\.sys'
  expect "$file" some '16-byte loads' "\\bld$sixteen_bytes"
  expect "$file" some '16-byte stores' "\\bst$sixteen_bytes"
  expect "$file" no 'loads through the read-only cache' '\bld\.global\.nc'
  expect "$file" no 'uses of local memory' '\.local\b'
done
exit $status
