"""Changes a store: appends and commits events, applies retention, and converts older histories."""
