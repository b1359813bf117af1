#!/bin/sh
# Run this on both machines, in a folder that they share:
#
#   two-machines-torchrun.sh 0 gpu01:29500 [key=value...]    # on gpu01
#   two-machines-torchrun.sh 1 gpu01:29500 [key=value...]    # on the other
#
# Each machine starts one rank per GPU, or RANKS_PER_MACHINE ranks. PyTorch's torchrun must be on the PATH.
set -eu
node=${1:?Give the number of this machine, 0 or 1}
master=${2:?Give the first machine as HOST:PORT}
shift 2

exec torchrun --no-python --nnodes 2 --node-rank "$node" --nproc-per-node "${RANKS_PER_MACHINE:-gpu}" \
  --master-addr "${master%:*}" --master-port "${master##*:}" \
  trainyard-engine train "$(dirname "$0")/two-machines.yaml" --resume-if-present "$@"
