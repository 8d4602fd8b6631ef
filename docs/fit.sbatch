#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
# Usage: sbatch fit.sbatch PHOTOS RUN
set -euo pipefail

devices=(--trainer.num_nodes "$SLURM_JOB_NUM_NODES" --trainer.devices "$SLURM_NTASKS_PER_NODE")
if [ -f "$2/config.yaml" ]; then
    srun --kill-on-bad-exit=1 --wait=0 plantlit fit --resume "$2" "${devices[@]}"
else
    srun --kill-on-bad-exit=1 --wait=0 plantlit fit --data.root "$1" --model finetune --out "$2" "${devices[@]}"
fi
