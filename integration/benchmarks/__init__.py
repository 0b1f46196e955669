"""Benchmarks. Each reports its time as a ratio to a baseline that ran in turn with it."""
