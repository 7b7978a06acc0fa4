"""A Dify export as an arm of a study."""
