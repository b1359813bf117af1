#!/bin/sh
#SBATCH --nodes=2 --ntasks-per-node=8 --gpus-per-node=8
#SBATCH --signal=TERM@300
# In a folder that the nodes share: sbatch two-machines-slurm.sh two-machines.yaml [key=value...]
#
# Five minutes before the time limit the run saves and stops. Submit it again to resume.
exec srun --kill-on-bad-exit trainyard-engine train --resume-if-present "$@"
