"""What is derived from the events before any detector runs."""
