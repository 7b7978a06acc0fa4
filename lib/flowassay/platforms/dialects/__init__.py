"""One reader for each way of writing a workflow down. All of them give the same graph type."""
