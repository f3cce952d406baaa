"""Slurm and PBS scripts to ParallelJob manifests. No I/O."""
