"""Tables derived from a scored run. Each function takes DataFrames or `Results` and returns a DataFrame."""
