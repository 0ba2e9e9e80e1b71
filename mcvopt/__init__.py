"""Tune and select single-cell denoisers by molecular cross-validation."""
