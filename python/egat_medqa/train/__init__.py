"""Training, checkpoints, ablations and the comparison of runs. Answering a question imports none of it."""
