"""Running a Dify export on graphon, the engine of Dify."""
