"""What a tree predicts, classes or numbers, and what a node of it costs."""
