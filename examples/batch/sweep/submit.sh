#!/bin/bash
# Submits the three steps and exits. The arguments are passed to each sbatch.
set -e
prepare=$(sbatch "$@" --parsable prepare.sh)
solve=$(sbatch "$@" --parsable --dependency=afterok:"$prepare" solve.sh)
sbatch "$@" --parsable --dependency=afterok:"$solve" summary.sh
