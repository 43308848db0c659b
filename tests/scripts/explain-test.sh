#!/usr/bin/env bash
# pmpiaccel explain: on files, on the simulator, and against what the library really does.
set -u
# shellcheck source=tests/scripts/harness.sh
. "$(dirname "$0")/harness.sh"

node=$(dirname "$0")/../unit/two_sockets.xml

explain() { run ./pmpiaccel explain "$@"; }

explain --xml "$node"
expect "the machine of a file" says '2 sockets, 2 NUMA domains, 5 GPUs' '^ +switch 0000:00:01.0$' \
  '^ +GPU 4 +0000:81:00.0 +rank 4$' '^Fabric: +uneven' '^Job: +5 ranks on 1 node$'
expect "sizes as ranges, with objections" says '^  below [0-9]+ +oneshot ' '^  above 4M +nccl ' \
  'not oneshot from [0-9]+: .*threshold' 'not netring, bcube: the ranks are on one node'

explain --xml "$node" --gpus 0,4,1,2
expect "the ring of some GPUs" says '^Ring: +GPU 0 1 2 4 \(1 hop through a switch, 1 hop through a host bridge, 2 hops across'
explain --xml "$node" --gpus 0,1,3
expect "one socket" says '^Fabric: +pcie'
explain --xml "$node" --gpus 2 --ranks 3
expect "ranks on one GPU" says 'GPU 2 .* ranks 0 1 2$' '^  any size +shared '
explain --xml "$node" --nodes 2000
expect "a cluster" says '10000 ranks on 2000 nodes, 5 on each' '^  below 256K +staged ' '^  from 256K +nccl '
explain --xml "$node" --nodes 3 --ranks 29
expect "uneven nodes with shared GPUs" says 'up to 10 on each' ' hierarchical ' 'nccl: some ranks share a GPU'
explain --xml "$node" --no-nccl
expect "without NCCL" says 'nccl: a rank has no NCCL'
expect "no range takes it" lacks '^  (up to|above|from|below) [0-9KMG]+ +nccl'
explain --xml "$node" --reduction bitwise
expect "an operation that NCCL lacks" says 'nccl: NCCL lacks'

PMPIACCEL_ROUTE=allreduce=ring explain --xml "$node"
expect "a forced route" says '^  any size +ring +asked for by PMPIACCEL_ROUTE'
PMPIACCEL_ROUTE=ring PMPIACCEL_STRICT=1 explain --xml "$node" --nodes 2
expect "a forced route that can't serve" says ' an error +in place of ring: the ranks are on several nodes'
PMPIACCEL_REPRODUCIBLE=1 explain --xml "$node"
expect "a sum in rank order" says 'not nccl, ring.*: PMPIACCEL_REPRODUCIBLE'
PMPIACCEL_ROUTE=sideways explain --xml "$node"
expect "a wrong setting" refused 1 PMPIACCEL_ROUTE

cat >"$scratch/tuning.toml" <<'END'
format = 1
[[allreduce]]
ranges = [{ from = 3000, route = "ring" }, { from = 3002, route = "auto" }]
END
PMPIACCEL_TUNING=$scratch/tuning.toml explain --xml "$node"
expect "a narrow range of a tuning file" says '^  below 3002 +ring +named by PMPIACCEL_TUNING'
PMPIACCEL_TUNING=$scratch/tuning.toml explain --xml "$node" --tuning "$scratch/none.toml"
expect "--tuning comes first" refused 1 none.toml

explain --xml "$node" --json
expect "JSON" says '"format": 1' '"fabric": "uneven"' '"via": "pci_switch"' '"from_bytes": 4194305'

# A name that would end a label, add an edge and colour a terminal.
name='a\&quot;]; gpu0 -\&gt; extra; \\N \&amp;lt; \xc2\x9b31m'
sed -E "s|(<object type=\"PCIDev\".*)/>|\\1><info name=\"PCIDevice\" value=\"$name\"/></object>|" \
  "$node" >"$scratch/names.xml"
explain --xml "$scratch/names.xml"
expect "names are printed as plain text" says '\(a"\]; gpu0 -> extra; \\N &lt; �31m\)'
explain --xml "$scratch/names.xml" --graphviz
cp "$scratch/out" "$scratch/node.dot"
expect "the drawing has the ring" test "$(grep -c 'gpu.* -> gpu.*color=red' "$scratch/node.dot")" = 5
expect "and escapes names" says 'a\\"\]; gpu0 -> extra; \\\\N &amp;lt;'
if command -v dot >/dev/null; then
  run dot -Tsvg "$scratch/node.dot"
  expect "dot draws names as text" says '>a&quot;\]; gpu0 &#45;&gt; extra; \\N &amp;lt; '
  expect "and has no complaint" test ! -s "$scratch/err"
fi

bad_file() {
  explain --xml "$scratch/bad.xml"
  expect "$1" refused 1 "bad.xml:.*$2"
}
bad_file "a missing file" 'No such file'
: >"$scratch/bad.xml"
bad_file "an empty file" 'not an hwloc topology'
head -c 1500 "$node" >"$scratch/bad.xml"
bad_file "half a file" 'ends before'
sed 's/topology version="2.0"/topology version="3.0"/' "$node" >"$scratch/bad.xml"
bad_file "version 3" 'version 3'
{ echo '<topology version="2.0">' && yes '<object type="Group">' | head -n 100000 && echo '</topology>'; } >"$scratch/bad.xml"
bad_file "deep nesting" 'nested more than'
sed '7s/ complete_cpuset="0x1"//' "$node" >"$scratch/bad.xml"
bad_file "a missing set" '7: .*needs a complete_cpuset'
sed 's/"Machine"/"NUMANode"/' "$node" >"$scratch/bad.xml"
bad_file "a wrong root" '4: .*must be a Machine'
truncate -s 17M "$scratch/bad.xml"
bad_file "a large file" 'larger than 16 MiB'
explain --xml "$scratch"
expect "a folder" refused 1 'Is a directory'
HWLOC_XMLFILE=$scratch/none.xml explain
expect "a missing HWLOC_XMLFILE" refused 1 'none.xml: No such file'

for words in '--nodes 0' '--nodes -3' '--nodes 1000000' '--nodes 1e99' '--ranks 99999999999' \
  '--ranks 5000' '--ranks 2 --nodes 3' '--gpus 5' '--gpus x' '--reduction odd' '--json --graphviz'; do
  # shellcheck disable=SC2086
  explain --xml "$node" $words
  expect "refuses $words" refused 2 "${words%% *}"
done

grep -v PCIDev "$node" >"$scratch/no-gpu.xml"
HWLOC_XMLFILE=$scratch/no-gpu.xml CUDA_VISIBLE_DEVICES='' explain
expect "a machine without a GPU" says '^this machine: 2 sockets.* 0 GPUs' 'No CUDA driver' 'straight to the MPI'

simulated() { run ./simrun -n 1 --no-preload --gpus "$1" ./pmpiaccel explain "${@:2}"; }
SIM_PEERS=-122,1-22,22-1,221- simulated 4
expect "links from NVML" says 'GPU 0 .*NVLink to GPU 2 3 \(2 links\), GPU 1 \(1 link\)' '^Ring: +GPU 0 2 1 3'
SIM_PEERS=-p-,p-p,-p- simulated 3
expect "peer access from the driver" says 'GPU 0 .*no access to GPU 2' '^Ring: +none' '^Fabric: +partial'
SIM_MIG=2 simulated 2
expect "MIG" says 'GPU 1 +0000:81:00.0 .*MIG instance'
SIM_NCCL_VERSION=21304 simulated 2
expect "an old NCCL" says 'No NCCL.*older' 'nccl: a rank has no NCCL'

# foretold RANKS GPUS NODES: each call in the log of the demo took the route given for its size.
foretold() {
  simulated "$2" --ranks "$1" --nodes "$3" --json
  cp "$scratch/out" "$scratch/foretold"
  PMPIACCEL_LOG=debug run ./simrun -n "$1" --gpus "$2" --nodes "$3" ./demo
  ((status == 0)) && awk -F '[ ":,]+' '
    FNR == NR && $2 == "call" { call = $3 }
    FNR == NR && $2 == "from_bytes" { from[call, ++ranges[call]] = $3 + 0 }
    FNR == NR && $2 == "route" { route[call, ranges[call]] = $3 }
    FNR != NR && $3 ~ /llreduce$/ && $7 == "took" && $8 != "pmpi" {
      for (i = ranges[$3]; from[$3, i] > $5 + 0; --i);
      ++seen
      wrong += route[$3, i] != $8
    }
    END { exit wrong || seen < 4 }' "$scratch/foretold" "$scratch/err"
}
expect "foretells NVLink" foretold 3 3 1
SIM_PEERS=p expect "foretells PCIe" foretold 3 3 1
SIM_PEERS=- SIM_NCCL_VERSION=0 expect "foretells staging" foretold 2 2 1
expect "foretells shared GPUs" foretold 4 2 1
if has_nodes; then
  expect "foretells two nodes" foretold 4 2 2
  SIM_NCCL_VERSION=0 expect "foretells two nodes without NCCL" foretold 2 1 2
fi

finish
