"""Drop-in layers and loaders for PyTorch Geometric."""

from ._accelerate import Report, accelerate, decelerate, report
from ._attention_layers import GATConv, GATv2Conv, TransformerConv
from ._export import export
from ._loaders import LinkNeighborLoader, NeighborLoader
from ._message_passing import MessagePassing
from ._sampler import NeighborSampler
from ._save_dataset import save_dataset
from ._scaled_layers import APPNP, GCN2Conv, GCNConv, LGConv, SGConv
from ._summing_layers import GINConv, GINEConv, GraphConv, RGCNConv, SAGEConv

__all__ = [
    "APPNP",
    "GATConv",
    "GATv2Conv",
    "GCN2Conv",
    "GCNConv",
    "GINConv",
    "GINEConv",
    "GraphConv",
    "LGConv",
    "LinkNeighborLoader",
    "MessagePassing",
    "NeighborLoader",
    "NeighborSampler",
    "RGCNConv",
    "Report",
    "SAGEConv",
    "SGConv",
    "TransformerConv",
    "accelerate",
    "decelerate",
    "export",
    "report",
    "save_dataset",
]
