"""From the leaves that rows reach to votes, means, quantiles and paths."""
