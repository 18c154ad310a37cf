nearhop_add_library(jobs
  SOURCES
    checkpoint.cpp data.cpp defaults.cpp encoding.cpp graph_task.cpp link_task.cpp node_task.cpp
    pair_file.cpp pair_objective.cpp passes.cpp predict.cpp recipe.cpp recommendation_task.cpp
    scores.cpp setting_table.cpp settings.cpp setup.cpp situation.cpp supervision.cpp table.cpp
    train.cpp triple_task.cpp
    embed/node2vec.cpp embed/skipgram.cpp
    evaluate/confusion.cpp evaluate/labels.cpp evaluate/links.cpp evaluate/logistic.cpp
    evaluate/map.cpp evaluate/vectors.cpp
  PUBLIC nearhop::datasets nearhop::models)
