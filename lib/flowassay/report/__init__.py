"""Running the stage notebooks, writing the report, and making a workspace."""
