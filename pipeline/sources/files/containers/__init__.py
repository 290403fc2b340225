"""Turns files into records: opens archives, decompresses, decodes, and splits lines, JSON, YAML and CSV."""
