"""What the detectors are built from: their base class, shared context, timers and open findings."""
