#!/bin/sh
# Runs the kernels under ThreadSanitizer. Its fixed memory layout clashes with the address
# randomisation of newer Linux kernels, so that is turned off where the system allows it.
if setarch -R true 2>/dev/null; then
  exec timeout 120 setarch -R tests/gpu/race-check
fi
exec timeout 120 tests/gpu/race-check
