"""PyG's neighbour loaders, on the engine's sampler and gather."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch_geometric import loader
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import NegativeSampling
from torch_geometric.sampler.base import SubgraphType

from ._batch import assign, cut
from ._sampler import NeighborSampler

Transform = Callable[[Any], Any]


class Cutting:
    """What the two loaders share: the step from a sampler's output to a batch."""

    data: Any
    transform: Transform | None
    transform_sampler_output: Transform | None

    def _sampler(self) -> Any:
        raise NotImplementedError

    def _mark_seeds(self, batch: Any, *metadata: Any) -> None:
        raise NotImplementedError

    def filter_fn(self, out: Any) -> Any:
        # Another sampler may number the edges in its own order, which PyG knows how to undo.
        if not isinstance(self._sampler(), NeighborSampler):
            return super().filter_fn(out)  # type: ignore[misc]
        if self.transform_sampler_output is not None:
            out = self.transform_sampler_output(out)
        batch = cut(self.data, out)
        self._mark_seeds(batch, *out.metadata)
        return batch if self.transform is None else self.transform(batch)

    def __getstate__(self) -> dict[str, Any]:
        # Persistent workers stay with the loader that started them.
        return self.__dict__ | {"_iterator": None}


class NeighborLoader(Cutting, loader.NeighborLoader):  # type: ignore[misc]
    """PyG's ``NeighborLoader``, with its arguments and its batches, and no need of pyg-lib.

    Temporal sampling, feature stores and ``adj_t`` raise ``NotImplementedError``. A weighted draw
    never takes an edge of weight zero.
    """

    def __init__(
        self,
        data: Data | HeteroData,
        num_neighbors: Any,
        input_nodes: Any = None,
        input_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: SubgraphType | str = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Transform | None = None,
        transform_sampler_output: Transform | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        if neighbor_sampler is None:
            options = subgraph_type, replace, disjoint, temporal_strategy, time_attr, weight_attr
            neighbor_sampler = NeighborSampler(data, num_neighbors, *options, directed=directed)
        super().__init__(
            data,
            num_neighbors,
            input_nodes,
            input_time,
            time_attr=time_attr,
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
            neighbor_sampler=neighbor_sampler,
            **kwargs,
        )

    def _sampler(self) -> Any:
        return self.node_sampler

    def _mark_seeds(self, batch: Any, *metadata: Any) -> None:
        node_type = self.input_data.input_type
        store = batch._store if node_type is None else batch[node_type]
        ids, time = metadata
        assign(store, {"input_id": ids, "seed_time": time, "batch_size": ids.shape[0]})


class LinkNeighborLoader(Cutting, loader.LinkNeighborLoader):  # type: ignore[misc]
    """PyG's ``LinkNeighborLoader``, with its arguments and its batches, and no need of pyg-lib.

    As in PyG, a negative is any random pair, and the labelled edges stay in the graph. The limits
    are those of ``NeighborLoader``.
    """

    def __init__(
        self,
        data: Data | HeteroData,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Tensor | None = None,
        edge_label_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: SubgraphType | str = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: NegativeSampling | str | dict[str, Any] | None = None,
        neg_sampling_ratio: float | None = None,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Transform | None = None,
        transform_sampler_output: Transform | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        if neighbor_sampler is None:
            options = subgraph_type, replace, disjoint, temporal_strategy, time_attr, weight_attr
            neighbor_sampler = NeighborSampler(data, num_neighbors, *options, directed=directed)
        super().__init__(
            data,
            num_neighbors,
            edge_label_index,
            edge_label,
            edge_label_time,
            neg_sampling=neg_sampling,
            neg_sampling_ratio=neg_sampling_ratio,
            time_attr=time_attr,
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
            neighbor_sampler=neighbor_sampler,
            **kwargs,
        )

    def _sampler(self) -> Any:
        return self.link_sampler

    def _mark_seeds(self, batch: Any, *metadata: Any) -> None:
        key = self.input_data.input_type
        links, src, dst = (
            [batch._store] * 3 if key is None else (batch[key], batch[key[0]], batch[key[2]])
        )
        if self.neg_sampling is None or self.neg_sampling.is_binary():
            names = "input_id", "edge_label_index", "edge_label", "edge_label_time"
            assign(links, dict(zip(names, metadata, strict=True)))
            return
        ids, sources, positives, negatives, time = metadata
        assign(links, {"input_id": ids, "edge_label_index": None, "edge_label_time": None})
        assign(src, {"src_index": sources, "seed_time": time})
        assign(dst, {"dst_pos_index": positives, "dst_neg_index": negatives, "seed_time": time})
