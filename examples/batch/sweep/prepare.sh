#!/bin/bash
# Writes the number of intervals for each task of the sweep.
printf '%s\n' 10 100 1000 >intervals.txt
