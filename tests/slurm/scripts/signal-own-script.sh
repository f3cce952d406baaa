#!/bin/bash
trap 'echo caught; caught=1' USR1
scancel --signal=USR1 --batch $SLURM_JOB_ID
until [ $caught ]; do sleep 0.1; done
echo went on
