"""Turns a requeue miss into the fewest objects and steps that give it again on a throwaway control plane."""

from pipeline.export.reproducer.folder import check_folder, write_reproducer
from pipeline.export.reproducer.scenario import check_reproducible

__all__ = ["check_folder", "check_reproducible", "write_reproducer"]
