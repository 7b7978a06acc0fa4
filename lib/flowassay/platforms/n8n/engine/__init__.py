"""Running workflows on n8n itself: its installation, its worker, and the products that stand in for real ones."""
