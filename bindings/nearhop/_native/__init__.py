"""The engine's own tensors, modules and trainer, which need NumPy alone."""
