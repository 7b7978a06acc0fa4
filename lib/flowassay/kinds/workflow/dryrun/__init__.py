"""Running a workflow against fixtures, touching nothing real, and grading its effects."""
