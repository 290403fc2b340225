"""Access to the broker, shared by watchers and workers: settings, connections, topics, offsets and the producer."""
