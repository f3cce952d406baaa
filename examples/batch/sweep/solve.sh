#!/bin/bash
#SBATCH --array=1-3%2 --nodes=2 --output=solve-%a.out
srun python3 integrate.py "$(sed -n "${SLURM_ARRAY_TASK_ID}p" intervals.txt)"
