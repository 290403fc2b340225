"""The scheduler's allocation of devices to claims, on which the filter DynamicResources rests."""
