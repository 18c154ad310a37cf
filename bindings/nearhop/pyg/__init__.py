"""Drop-in layers and loaders for PyTorch Geometric."""

from ._loaders import LinkNeighborLoader, NeighborLoader
from ._sampler import NeighborSampler

__all__ = ["LinkNeighborLoader", "NeighborLoader", "NeighborSampler"]
