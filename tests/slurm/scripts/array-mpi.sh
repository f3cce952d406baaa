#!/bin/bash
#SBATCH -a 0-4:2 -N2 -n4 -o out.%A.%3a -e err.%a
srun -o step.%a.%t python3 -c 'import os; from mpi4py import MPI; print(MPI.COMM_WORLD.allreduce(int(os.environ["SLURM_ARRAY_TASK_ID"])))'
echo "task $SLURM_ARRAY_TASK_ID" >&2
