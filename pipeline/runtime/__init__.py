"""What the long-running commands are made of: the loop of `run`, alert delivery, health checks and metrics."""
