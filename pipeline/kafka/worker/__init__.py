"""The side that reads events from Kafka into the store: `process`."""
