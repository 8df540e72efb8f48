"""Multiple-choice question answering over a knowledge graph, built on `egat_kernels`."""
