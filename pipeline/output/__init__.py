"""Tables, JSON and CSV for the terminal."""
