"""A model as a target, through litellm."""
