nearhop_add_library(datasets
  SOURCES
    atomic_file.cpp dataset.cpp generator.cpp npy.cpp npz.cpp read_dataset.cpp scaling.cpp
    split.cpp statistics.cpp
  PUBLIC nearhop::graph
  PRIVATE libzip::zip)
