"""Turns records into events, with one reader for each format."""
