nearhop_unite(sources
  arrays.cpp
  blas.cpp
  call.cpp
  command.cpp
  ctrl_c.cpp
  embed.cpp
  data.cpp
  dlpack.cpp
  evaluate.cpp
  functions.cpp
  graph.cpp
  host.cpp
  input.cpp
  layer_table.cpp
  layers.cpp
  models.cpp
  module.cpp
  openmp.cpp
  operators.cpp
  propagate.cpp
  sampling.cpp
  spgemm.cpp
  tensor.cpp
  training.cpp
  turn.cpp
  walks.cpp
)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_compile_definitions(_core PRIVATE NEARHOP_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE nearhop::nearhop nearhop_commands dlpack::dlpack ${CMAKE_DL_LIBS})
nearhop_configure(_core)
# Another module in the process may hold other versions of the libraries that are linked in.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS _core DESTINATION nearhop COMPONENT python EXCLUDE_FROM_ALL)

# An importable package in the build folder: put BUILD/python on PYTHONPATH.
set(package ${PROJECT_BINARY_DIR}/python/nearhop)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/nearhop nearhop/*.py)
foreach(source IN LISTS sources)
  get_filename_component(folder ${package}/${source} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/nearhop/${source} ${package}/${source} SYMBOLIC)
endforeach()
