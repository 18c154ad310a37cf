nearhop_add_library(models
  SOURCES basic_gnn.cpp gcn_conv.cpp linear.cpp module.cpp optimizer.cpp sage_conv.cpp
  PUBLIC nearhop::ops)
