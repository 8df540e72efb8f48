"""Differentiable ops, composed from the back ends' primitives."""
