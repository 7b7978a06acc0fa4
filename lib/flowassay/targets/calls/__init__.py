"""What every call gets, whatever it goes to: retries, limits, the spending cap and the hiding of keys."""
