"""n8n: its export, its expressions and its rules."""
