"""Configs, cross-validation, sweeps, comparisons, experiments and benchmarks."""
