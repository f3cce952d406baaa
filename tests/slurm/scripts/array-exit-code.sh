#!/bin/bash
# submit: sbatch --array=1-3 job.sh
sed -n "${SLURM_ARRAY_TASK_ID}p" input.txt
exit $((SLURM_ARRAY_TASK_ID == 2 ? 7 : SLURM_ARRAY_TASK_ID - 1))
