import gc

# As the command does: the default would scan every collected test case and cached cluster again and again.
gc.set_threshold(500_000, 10, 100)
