"""Races every operation against PyTorch and NumPy, on operands that are drawn from a seed."""
