"""Turns questions into the model's input: text vectors, relevance scores and batches."""
