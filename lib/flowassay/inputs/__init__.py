"""Reading what users give: text, tables, JSON in text, schemas and their own code."""
