"""The detectors, which read the cluster and the projections, and report findings."""
