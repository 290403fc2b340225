"""Whether Kueue would admit a Workload now: the counterpart of the filters for whole workloads."""
