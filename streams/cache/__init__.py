"""The cluster as the scheduler's cache would hold it, with its recent changes and the status of its watches."""
