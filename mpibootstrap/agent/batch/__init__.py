"""What a Slurm or PBS script meets in its pods, and what keeps an allocation's pods warm."""
