"""Whether Kueue would admit a Workload now: the counterpart of `streams.fit` for whole workloads."""
