"""Answers questions from a store: findings, events, the state at a time, and SQL."""
