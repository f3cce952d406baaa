#!/bin/bash
#SBATCH --job-name=total --nodes=2 --output=total.log
srun python3 total.py numbers.txt
