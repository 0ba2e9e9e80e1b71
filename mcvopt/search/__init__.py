"""Everything that drives Optuna: objective, pruner, storage, tuning loop and selection."""
