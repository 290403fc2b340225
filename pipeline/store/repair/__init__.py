"""The commands `store check` and `store repair`."""
