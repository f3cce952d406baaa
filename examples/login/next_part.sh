#!/bin/bash
# Does one part of its work, and submits the next.
#SBATCH --partition=chain --output=parts.txt --open-mode=append
part=${1:-1}
echo "part $part in $PWD with $HOME"
if ((part < 3)); then sbatch --quiet --dependency=afterok:"$SLURM_JOB_ID" next_part.sh $((part + 1)); fi
