"""Long work: showing its progress, and spreading it over the cores."""
