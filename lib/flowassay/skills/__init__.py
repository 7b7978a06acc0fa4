"""Skills: an arm put to work on a file of records, with chunking around the defence loop."""
