#!/bin/bash
#SBATCH --job-name=hpcc
#SBATCH --nodes=2
#SBATCH --ntasks=2
#SBATCH --mem-per-cpu=512M
#SBATCH --time=0:30:00

# It reads hpccinf.txt and writes hpccoutf.txt.
mpirun hpcc
grep -E '^(Success|CommWorldProcs|HPL_N|HPL_Tflops)=' hpccoutf.txt
