"""Readers of questions, graphs and tables; downloads; and the synthetic sample."""
