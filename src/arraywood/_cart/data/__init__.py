"""Training data as plain arrays: ranked columns, and the rows that each tree draws."""
