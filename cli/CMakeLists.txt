# A library, since the Python package holds the same command.
nearhop_unite(sources
  command.cpp
  convert.cpp
  embed.cpp
  entry.cpp
  evaluate.cpp
  files.cpp
  generate.cpp
  info.cpp
  input_flags.cpp
  pages/charts.cpp
  pages/embed_page.cpp
  pages/page.cpp
  pages/train_page.cpp
  partition.cpp
  predict.cpp
  progress.cpp
  split.cpp
  table_flags.cpp
  train.cpp
  train_report.cpp
)
add_library(nearhop_commands STATIC ${sources})
target_compile_definitions(nearhop_commands PRIVATE NEARHOP_VERSION="${PROJECT_VERSION}")
target_link_libraries(nearhop_commands PRIVATE
  nearhop::nearhop CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
nearhop_configure(nearhop_commands)

if(NEARHOP_BUILD_CLI)
  add_executable(nearhop_cli main.cpp)
  target_link_libraries(nearhop_cli PRIVATE nearhop_commands)
  set_target_properties(nearhop_cli PROPERTIES
    OUTPUT_NAME nearhop RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  nearhop_configure(nearhop_cli)
endif()
