"""What the commands of `anomalib-tiae` do."""
