"""What lies behind an answer: the linked words, the subgraphs, their attention and their strongest paths."""
