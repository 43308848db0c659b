# shellcheck shell=bash
# Sourced by the tests of installing, whose argument is a build folder that has the simulator.

top=$(realpath "$(dirname "$0")/../..")
build=$(realpath "${1:?Usage: $0 BUILD}")
# shellcheck source=tests/scripts/harness.sh
. "$top/tests/scripts/harness.sh"

# What configure found for that build.
configured() { sed -n "s/^$1 = *//p" "$build/Makefile"; }

# Options with which configure finds the same again.
declare -a same_dependencies
eval "same_dependencies=($(configured TOOLKIT_OPTIONS) $(configured HOST_OPTIONS))"

# configure_with SCRIPT OPTION...
configure_with() { run "$1" "${same_dependencies[@]}" "${@:2}"; }
