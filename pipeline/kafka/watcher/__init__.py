"""The side that writes events to Kafka: `watch` for a live cluster, and `publish` for files."""
