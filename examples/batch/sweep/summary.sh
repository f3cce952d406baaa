#!/bin/bash
#SBATCH --output=summary.txt
cat solve-*.out
