"""What the candidate cuts of a block cost, for each kind of target."""
