"""The knowledge graph, the linking of words to its entities, and its subgraphs."""
