"""The dialect of the Chat2Workflow benchmark. It is converted to Dify's, and shares its rules."""
