"""The engine's subgraph sampler behind PyG's sampler interface."""

import operator
import warnings
from typing import Any

import torch
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import (
    BaseSampler,
    EdgeSamplerInput,
    HeteroSamplerOutput,
    NegativeSampling,
    NodeSamplerInput,
    NumNeighbors,
    SamplerOutput,
)
from torch_geometric.sampler.base import SubgraphType
from torch_geometric.sampler.neighbor_sampler import edge_sample, node_sample

from .. import _core, _torch
from .._arrays import as_indices
from .._graph import Graph

WHERE = "NeighborSampler"
MOST_NEIGHBORS = 2**31 - 1


def refuse_what_we_lack(data: Any, time_attr: str | None, temporal_strategy: str) -> None:
    advice = "use torch_geometric's own loader, with pyg-lib"
    if isinstance(data, (tuple, list)):
        raise NotImplementedError(
            f"{WHERE}: a FeatureStore and GraphStore as data is not supported; {advice}"
        )
    if not isinstance(data, (Data, HeteroData)):
        raise TypeError(f"{WHERE}: data must be Data or HeteroData, found {type(data).__name__}")
    if time_attr is not None or temporal_strategy != "uniform":
        option = "temporal_strategy" if time_attr is None else "time_attr"
        raise NotImplementedError(
            f"{WHERE}: temporal sampling ({option}) is not supported; {advice}"
        )
    for key in ("adj", "adj_t"):
        if any(key in store for store in data.edge_stores):
            raise NotImplementedError(f"{WHERE}: edges as {key} are not supported; give edge_index")


def graph_of(store: Any, size: tuple[int, int], weight_attr: str | None) -> Graph:
    edge_index = store.get("edge_index", torch.empty(2, 0, dtype=torch.long))
    if edge_index.ndim != 2 or len(edge_index) != 2:
        found = list(edge_index.shape)
        raise ValueError(f"{WHERE}: edge_index must have the shape [2, edges], found {found}")
    plain = edge_index.as_tensor() if isinstance(edge_index, EdgeIndex) else edge_index
    src, dst = plain.cpu().numpy()
    weight = store.get(weight_attr)
    if weight is not None:
        weight = weight.detach().to("cpu", torch.promote_types(weight.dtype, torch.float32)).numpy()
    return Graph.from_edges(src, dst, size, weight)


def as_fanouts(counts: Any) -> list[int]:
    """As in PyG, any negative count takes all."""
    return [min(max(operator.index(count), -1), MOST_NEIGHBORS) for count in counts]


class NeighborSampler(BaseSampler):  # type: ignore[misc]
    """PyG's ``NeighborSampler``, without pyg-lib or torch-sparse. Loaders can share one.

    It copies the edges, and draws from torch's generator. It has no use for ``is_sorted`` or
    ``share_memory``, which only save PyG's sampler some work.
    """

    def __init__(
        self,
        data: Data | HeteroData,
        num_neighbors: Any,
        subgraph_type: SubgraphType | str = "directional",
        replace: bool = False,
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        is_sorted: bool = False,
        share_memory: bool = False,
        directed: bool = True,
    ) -> None:
        refuse_what_we_lack(data, time_attr, temporal_strategy)
        if not directed:
            warnings.warn("directed=False is deprecated; use subgraph_type='induced'", stacklevel=2)
        if weight_attr is not None and not any(weight_attr in s for s in data.edge_stores):
            raise KeyError(f"{WHERE}: weight_attr is '{weight_attr}', which no edges have")
        self.subgraph_type = SubgraphType(subgraph_type if directed else "induced")
        self.replace, self.disjoint = bool(replace), bool(disjoint)
        self.num_neighbors = num_neighbors
        self.is_hetero = isinstance(data, HeteroData)

        # A homogeneous graph has one type of node, named None, and one type of edge.
        self.node_types = data.node_types if self.is_hetero else [None]
        self.edge_types = data.edge_types if self.is_hetero else [(None, None, None)]
        self._counts = dict(
            zip(self.node_types, (s.num_nodes for s in data.node_stores), strict=True)
        )
        for node_type in (end for edge_type in self.edge_types for end in edge_type[::2]):
            if self._counts.get(node_type) is None:
                owner = f"data[{node_type!r}]" if self.is_hetero else "data"
                raise ValueError(f"{WHERE}: the number of nodes is unknown; set {owner}.num_nodes")
        self.num_nodes = self._counts if self.is_hetero else self._counts[None]
        self._graphs = [
            graph_of(store, (self._counts[src], self._counts[dst]), weight_attr)
            for (src, _, dst), store in zip(self.edge_types, data.edge_stores, strict=True)
        ]
        self._native()

    def __setattr__(self, name: str, value: Any) -> None:
        # Scripts change the fan-outs or the options of a sampler between epochs.
        if name == "num_neighbors" and not isinstance(value, NumNeighbors):
            value = NumNeighbors(value)
        self.__dict__.update({name: value, "_built": None})

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_built": None}

    def _native(self) -> _core.SubgraphSampler:
        built: _core.SubgraphSampler | None = self.__dict__["_built"]
        if built is not None:
            return built
        fanouts = self.num_neighbors.get_values(self.edge_types if self.is_hetero else None)
        if not self.is_hetero:
            if isinstance(fanouts, dict):
                raise TypeError(f"{WHERE}: num_neighbors must be a list unless data is HeteroData")
            fanouts = {self.edge_types[0]: fanouts}
        number = self.node_types.index
        relations = [
            (graph._handle, number(key[0]), number(key[2]), as_fanouts(fanouts[key]))
            for key, graph in zip(self.edge_types, self._graphs, strict=True)
        ]
        counts = [count or 0 for count in self._counts.values()]
        is_induced = SubgraphType(self.subgraph_type) == SubgraphType.induced
        built = _core.SubgraphSampler(counts, relations, self.replace, self.disjoint, is_induced)
        self.__dict__["_built"] = built
        return built

    def sample_from_nodes(self, inputs: NodeSamplerInput) -> Any:
        return self._oriented(node_sample(inputs, self._sample))

    def sample_from_edges(
        self, inputs: EdgeSamplerInput, neg_sampling: NegativeSampling | None = None
    ) -> Any:
        return self._oriented(
            edge_sample(inputs, self._sample, self.num_nodes, self.disjoint, None, neg_sampling)
        )

    def _oriented(self, out: Any) -> Any:
        is_bidirectional = SubgraphType(self.subgraph_type) == SubgraphType.bidirectional
        return out.to_bidirectional() if is_bidirectional else out

    def _sample(self, seeds: Any, seed_time: Any = None) -> Any:
        if seed_time is not None:
            raise NotImplementedError(f"{WHERE}: temporal sampling (input_time) is not supported")
        typed = [
            (self.node_types.index(node_type), as_indices(WHERE, "seeds", nodes.numpy()))
            for node_type, nodes in (seeds if self.is_hetero else {None: seeds}).items()
        ]
        seed = int(_torch.draw_seed())
        nodes, edges = self._native().sample(typed, seed, torch.get_num_threads())

        def by_type(types: list[Any], values: list[Any]) -> Any:
            return dict(zip(types, values, strict=True)) if self.is_hetero else values[0]

        ends = [torch.from_numpy(pairs) for pairs, _, _ in edges]
        out = (HeteroSamplerOutput if self.is_hetero else SamplerOutput)(
            node=by_type(self.node_types, [torch.from_numpy(ids) for ids, _, _ in nodes]),
            row=by_type(self.edge_types, [pairs[0] for pairs in ends]),
            col=by_type(self.edge_types, [pairs[1] for pairs in ends]),
            edge=by_type(self.edge_types, [torch.from_numpy(ids) for _, ids, _ in edges]),
        )
        if self.disjoint:
            out.batch = by_type(self.node_types, [torch.from_numpy(seed) for _, seed, _ in nodes])
        if SubgraphType(self.subgraph_type) != SubgraphType.induced:
            out.num_sampled_nodes = by_type(self.node_types, [counts for _, _, counts in nodes])
            out.num_sampled_edges = by_type(self.edge_types, [counts for _, _, counts in edges])
        return out

    def __repr__(self) -> str:
        return f"NeighborSampler(num_neighbors={self.num_neighbors.values})"
