nearhop_add_library(models
  SOURCES
    attention_conv.cpp gat_conv.cpp gatv2_conv.cpp gcn_conv.cpp gin_conv.cpp given_parameters.cpp graph_conv.cpp
    jumping_knowledge.cpp linear.cpp mlp.cpp norms.cpp precision.cpp rgcn_conv.cpp sage_conv.cpp
    transformer_conv.cpp
    appnp.cpp architecture.cpp basic_gnn.cpp builtin_model.cpp gcnii.cpp graph_model.cpp h2gcn.cpp
    hops.cpp light_gcn.cpp link_model.cpp make_model.cpp model.cpp module.cpp sgc.cpp stack_layer.cpp
    headless.cpp json.cpp model_file.cpp safetensors.cpp
    clip.cpp embedding.cpp optimizer.cpp optimizer_state.cpp scaled_edges.cpp schedule.cpp sparse_grad.cpp
  PUBLIC nearhop::ops
  PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)
