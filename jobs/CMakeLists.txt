nearhop_add_library(jobs
  SOURCES recipe.cpp train.cpp
  PUBLIC nearhop::datasets nearhop::models)
