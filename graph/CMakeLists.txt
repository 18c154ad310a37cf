nearhop_add_library(graph
  SOURCES
    builder.cpp communities.cpp features.cpp graph.cpp locality.cpp loops.cpp memo.cpp
    normalize.cpp permutation.cpp schedule.cpp transforms.cpp transpose.cpp traversal.cpp
    validation.cpp
  PUBLIC nearhop::engine)
