#!/usr/bin/env bash
# Trains on several machines, and goes on after pre-emption or the time limit:
#
#     sbatch scripts/train.slurm --config fixmatch_cifar_paper.toml
#
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append

# A requeued job keeps its number, and so its folder.
out="runs/slurm-$SLURM_JOB_ID"
log="$(mktemp)"
trap 'rm "$log"' EXIT
# Each rank selects the GPU of its local rank: --gpus-per-task would hide the node's other GPUs from NCCL.
# In Slurm 22.05, srun does not inherit --cpus-per-task.
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit \
    halflit train "$@" --out "$out" --resume 2>&1 | tee "$log"
status="${PIPESTATUS[0]}"

# Slurm requeues after pre-emption by itself, but not after the signal that comes before the time limit.
if grep -q "and saved. Continue with --resume" "$log"; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
