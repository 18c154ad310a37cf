# Apart from the folder's other files, none of which may include Eigen.
set_source_files_properties(embed/decompositions.cpp PROPERTIES COMPILE_OPTIONS
  "-isystem$<JOIN:$<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>,;-isystem>")
set_source_files_properties(embed/manifest.cpp PROPERTIES
  COMPILE_DEFINITIONS NEARHOP_VERSION="${PROJECT_VERSION}")
nearhop_add_library(jobs
  SOURCES
    checkpoint.cpp data.cpp defaults.cpp encoding.cpp graph_task.cpp link_task.cpp node_task.cpp
    pair_file.cpp pair_objective.cpp passes.cpp predict.cpp recipe.cpp recommendation_task.cpp
    scores.cpp setting_table.cpp settings.cpp setup.cpp situation.cpp supervision.cpp table.cpp table_notes.cpp
    train.cpp triple_task.cpp
    file_lock.cpp fingerprint.cpp pooled.cpp read_part.cpp scatter_dataset.cpp scatter_features.cpp
    shares.cpp
    embed/features.cpp embed/node2vec.cpp embed/sage.cpp embed/saved_model.cpp embed/skipgram.cpp
    evaluate/confusion.cpp evaluate/labels.cpp evaluate/links.cpp evaluate/logistic.cpp
    evaluate/embedded_edges.cpp evaluate/map.cpp evaluate/overview.cpp evaluate/vectors.cpp
    embed/align.cpp embed/blocks.cpp embed/cleora.cpp embed/decompositions.cpp embed/embed.cpp
    embed/fastrp.cpp embed/input_graph.cpp embed/journal.cpp embed/manifest.cpp embed/method.cpp
    embed/needs.cpp embed/on_ranks.cpp embed/together.cpp
    embed/prone.cpp embed/read_input.cpp embed/run.cpp embed/scratch.cpp
    embed/sparse.cpp embed/steps.cpp embed/tall.cpp embed/workspace.cpp
    ranks/job.cpp ranks/part.cpp ranks/ranks.cpp ranks/shards.cpp
  PUBLIC nearhop::datasets nearhop::models
  PRIVATE nlohmann_json::nlohmann_json)

# MPI's flags reach one file, so that a build with it shares all other objects with one without.
if(NEARHOP_MPI)
  target_sources(nearhop_jobs PRIVATE ranks/mpi.cpp)
  list(TRANSFORM MPI_CXX_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE mpi_includes)
  set_source_files_properties(ranks/mpi.cpp PROPERTIES
    COMPILE_OPTIONS "${mpi_includes}" COMPILE_DEFINITIONS "${MPI_CXX_COMPILE_DEFINITIONS}")
  target_link_libraries(nearhop_jobs INTERFACE $<BUILD_INTERFACE:$<LINK_ONLY:MPI::MPI_CXX>>)
else()
  target_sources(nearhop_jobs PRIVATE ranks/no_mpi.cpp)
endif()
