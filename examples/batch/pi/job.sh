#!/bin/bash
#SBATCH --job-name=Pi_Estimate
#SBATCH --nodes=2 --ntasks-per-node=2
#SBATCH --time=10:00
#SBATCH --mail-type=END

module load openmpi
mpicc -O2 -o pi pi.c
srun ./pi "${1:-1000000}"
