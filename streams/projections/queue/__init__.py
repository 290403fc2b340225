"""How far each scheduler has got through its queue."""
