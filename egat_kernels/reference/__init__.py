"""The ``pyg`` back end: each op in plain PyTorch and PyG ops. It is the specification, the fallback and the baseline.

Features are ``[rows, H, C]``. Scores are reduced before they are gathered, so the only wide tensors per edge or pair
are the messages themselves. For the drop-in layers, PyG's own classes are the reference.
"""
