#!/usr/bin/env bash
# rehearse-archive.sh [compare] RUN-ARGUMENT...: packs the archive of gpu-check, or that of compare,
# unpacks it outside the checkout and runs it.
set -euo pipefail

command=gpu-check
if [[ ${1:-} == compare ]]; then command=$1 && shift; fi
elsewhere=$(mktemp -d)
trap 'rm -rf "$elsewhere"' EXIT
"$(dirname "$0")/../../bootstrap" "$command" --pack "$elsewhere/archive.tar.xz"
cd "$elsewhere"
tar -xf archive.tar.xz

# This machine has everything, so a file that was left out would go unnoticed. The loader's own
# record shows where each of the packed programs found each library.
# A Python would be the host's by design, so its example is left out.
# UCC opens libnuma.so where there is one, and does without it elsewhere.
export PYTHON_MPI4PY=false
mkdir loaded
LD_DEBUG=libs LD_DEBUG_OUTPUT=$elsewhere/loaded/process "pmpiaccel-$command/run" "$@"
unpacked=$(grep -rlF "initialize program: $elsewhere/" loaded |
  xargs sed -n 's/.*calling init: //p' | sort -u |
  { grep -Ev "^$elsewhere/|/(ld-linux[^/]*|lib(c|m|dl|rt|util|pthread|resolv|stdc\+\+|gcc_s))\.so|/libnuma\.so$" || true; })
if [[ -n $unpacked ]]; then
  printf 'The archive used these files of this machine:\n%s\n' "$unpacked" >&2
  exit 1
fi
