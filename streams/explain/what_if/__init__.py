"""`what-if`: makes changes to the model, and places the pods that are then without a node."""
