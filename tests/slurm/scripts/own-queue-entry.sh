#!/bin/bash
#SBATCH -N2 -n2 -t 90 -J probe
squeue -h -j $SLURM_JOB_ID -o '%i|%.8j|%t|%T|%l|%D|%N|%K'
squeue -j $SLURM_JOB_ID -O JobID:.12,StateCompact:4,TimeLimit | tail -1
squeue -h -j $SLURM_JOB_ID -o %L | cut -c1
scontrol show job $SLURM_JOB_ID | grep -oE '\b(JobState|TimeLimit|StdOut|NumNodes)=\S+'
