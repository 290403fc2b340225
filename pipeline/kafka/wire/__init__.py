"""The format of the events topic, and the rules for which records enter a history. It does no I/O."""
