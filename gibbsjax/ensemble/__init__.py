"""The engine of `weigh`, on NumPy arrays: no names, files or prose."""
