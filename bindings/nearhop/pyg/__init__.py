"""Drop-in layers and loaders for PyTorch Geometric."""
