"""`schedaudit hunt`: searches with the model for requeue misses, and confirms each on a real scheduler."""
