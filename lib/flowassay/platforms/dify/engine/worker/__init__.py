"""What runs inside the jail, on the Python of the engine. It imports nothing of flowassay."""
