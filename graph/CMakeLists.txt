nearhop_add_library(graph
  SOURCES
    batch.cpp
    builder.cpp communities.cpp features.cpp graph.cpp locality.cpp loops.cpp memo.cpp
    normalize.cpp permutation.cpp scaling.cpp schedule.cpp transforms.cpp transpose.cpp traversal.cpp
    kept_edges.cpp loop_splice.cpp merge.cpp offsets.cpp row_filter.cpp structure.cpp validation.cpp
    sorting/buckets.cpp sorting/counting.cpp sorting/reverses.cpp sorting/survey.cpp
    sampling/batch_stream.cpp sampling/hop.cpp sampling/loader.cpp sampling/negatives.cpp
    sampling/neighbors.cpp sampling/numbering.cpp sampling/pairs.cpp sampling/picker.cpp
    sampling/own_rows.cpp sampling/rows.cpp sampling/triples.cpp
    sampling/reached.cpp sampling/replacement.cpp sampling/subgraph.cpp
    parts/halo.cpp parts/partition.cpp parts/partitioner.cpp
    parts/row_blocks.cpp
    one_hot.cpp relations.cpp
    ids.cpp pairing.cpp pairs/merge.cpp pairs/paired.cpp pairs/sort.cpp store.cpp store/format.cpp store/writer.cpp
    walks/alias.cpp walks/step_tables.cpp walks/walker.cpp walks/walks.cpp
  GPU_SOURCES
    gpu/builder.cu gpu/features.cu gpu/indices.cu gpu/loops.cu gpu/runs.cu gpu/transforms.cu
    gpu/weight_scaling.cu
  PUBLIC nearhop::engine
  PRIVATE nearhop_xxhash)
