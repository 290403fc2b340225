"""Experiments on a real control plane that schedaudit starts itself, on loopback."""
