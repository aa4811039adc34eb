"""What a stage is handed beside its table: the run's context, and splits and permutations that respect the design."""
