"""Everything that can change a model. Both engines follow these rules to the bit."""
