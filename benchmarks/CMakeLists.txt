add_executable(dense_benchmark dense_benchmark.cpp peak_flops.cpp)
target_include_directories(dense_benchmark PRIVATE .)
target_link_libraries(dense_benchmark PRIVATE
  nearhop::nearhop hwy::hwy nlohmann_json::nlohmann_json)
nearhop_configure(dense_benchmark)

add_executable(serving_worker serving_worker.cpp)
target_link_libraries(serving_worker PRIVATE nearhop::nearhop nlohmann_json::nlohmann_json)
nearhop_configure(serving_worker)

add_subdirectory(sweep/native)

if(NEARHOP_GPU)
  add_subdirectory(gpu)
endif()
