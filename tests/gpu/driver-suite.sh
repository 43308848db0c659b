#!/bin/sh
# Runs the suite of driver behaviour on the simulator. On a real GPU, run the program itself.
SIM_GPUS=2 LD_LIBRARY_PATH=$PWD/sim exec tests/gpu/driver-suite "$@"
