"""Intel's Telemetry Aware Scheduling: its policies, its extender, and the detectors of its faults."""
