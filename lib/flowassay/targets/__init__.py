"""What answers a case. `target.py` is the interface, and `table.py` finds an arm's target."""
