"""Accuracy, time and memory beside the peers. Run `python -m benchmarks` for the list."""
