#!/bin/sh
# Runs the simulator's tests of itself.
SIM_GPUS=2 LD_LIBRARY_PATH=$PWD/sim LD_PRELOAD=$PWD/sim/libsimshim.so \
  exec tests/gpu/simulator-suite "$@"
