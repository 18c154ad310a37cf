include(GoogleTest)

if(NEARHOP_GPU STREQUAL "EMULATED")
  add_subdirectory(emulator)
endif()

set_source_files_properties(models/model_file_test.cpp PROPERTIES
  COMPILE_DEFINITIONS NEARHOP_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
nearhop_unite(sources
  datasets/build_graph_test.cpp
  datasets/datasets_test.cpp datasets/edge_source_test.cpp datasets/readers_test.cpp graph/batch_test.cpp
  engine/half_test.cpp engine/interrupt_test.cpp
  engine/budget_test.cpp engine/plan_refusals_test.cpp engine/plan_test.cpp
  engine/autograd_test.cpp engine/memory_test.cpp engine/parallel_test.cpp engine/tensor_test.cpp
  graph/graph_test.cpp graph/schedule_test.cpp graph/transforms_test.cpp
  graph/loader_test.cpp graph/negatives_test.cpp graph/sampling_test.cpp
  gpu/device_test.cpp gpu/graph_test.cpp gpu/narrow_test.cpp gpu/ops_test.cpp
  gpu/training_test.cpp
  jobs/tasks_test.cpp jobs/train_test.cpp
  models/attention_layers_test.cpp models/layers_test.cpp models/optimizer_test.cpp
  models/embedding_test.cpp models/planned_training_test.cpp models/precision_test.cpp
  ops/decompose_test.cpp ops/dense_half_test.cpp
  ops/functions_test.cpp ops/gine_test.cpp ops/metrics_test.cpp ops/norm_test.cpp
  ops/pairs_test.cpp ops/pointwise_loss_test.cpp ops/share_test.cpp
  models/formulas_test.cpp models/model_file_test.cpp models/models_test.cpp
  ops/attention_test.cpp ops/blas_test.cpp
  ops/elementwise_test.cpp ops/gcn_weights_test.cpp ops/index_test.cpp
  ops/loss_test.cpp ops/matmul_test.cpp ops/message_spmm_test.cpp ops/multihop_test.cpp
  ops/propagate_test.cpp ops/sddmm_test.cpp ops/softmax_test.cpp ops/spgemm_cases_test.cpp
  ops/quantize_test.cpp ops/sparse_halves_test.cpp ops/spgemm_gpu_test.cpp
  ops/spgemm_test.cpp ops/spgemm_values_test.cpp ops/spmm_cases_test.cpp ops/spmm_test.cpp
  ranks/collectives_test.cpp ranks/on_ranks.cpp ranks/partition_test.cpp ranks/shards_test.cpp
  ranks/step_test.cpp
  models/steady_memory_test.cpp ops/formula_test.cpp
  support/edge_reference.cpp support/expect.cpp support/graphs.cpp support/harness.cpp
  support/halves.cpp support/main.cpp support/modules.cpp support/reference.cpp)
add_executable(nearhop_tests ${sources})
target_include_directories(nearhop_tests PRIVATE .)
target_link_libraries(nearhop_tests PRIVATE nearhop::nearhop GTest::gmock)
nearhop_configure(nearhop_tests)
if(NEARHOP_GPU)
  target_sources(nearhop_tests PRIVATE gpu/primitives_test.cpp)
  nearhop_add_gpu_sources(nearhop_tests gpu/probes.cu)
endif()
if(NEARHOP_GPU STREQUAL "EMULATED")
  nearhop_add_gpu_sources(nearhop_tests emulator/faults_test.cu)
endif()
# The tests' own code is not what is slow, and compiles in half the time like this.
target_compile_options(nearhop_tests PRIVATE -O1)

# Apart, so that no other file can include Eigen.
add_library(nearhop_eigen_tests OBJECT eigen_test.cpp)
target_include_directories(nearhop_eigen_tests PRIVATE .)
target_link_libraries(nearhop_eigen_tests PRIVATE nearhop::nearhop GTest::gmock Eigen3::Eigen)
nearhop_configure(nearhop_eigen_tests)
target_compile_options(nearhop_eigen_tests PRIVATE -O1)
target_sources(nearhop_tests PRIVATE $<TARGET_OBJECTS:nearhop_eigen_tests>)

gtest_discover_tests(nearhop_tests TEST_FILTER -Gpu* NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST
  PROPERTIES TIMEOUT 600)

# Four large cases are over a fifth of the emulator's time, and are left to the build without
# sanitizers.
if(NEARHOP_SANITIZE)
  set(large Linear.*MostlyZeros */277x130x260 */48x3100x64 Spmm.*FitTheFirstCache)
  list(JOIN large : large)
  set(device_filter --gtest_filter=-${large})
endif()

# The same cases on a GPU, in a few shards. Without one they show as skipped.
function(nearhop_add_device_tests name device)
  foreach(shard RANGE 3)
    add_test(NAME Device.${name}.${shard}
      COMMAND nearhop_tests --device=${device} --gtest_brief=1 ${device_filter})
    set_tests_properties(Device.${name}.${shard} PROPERTIES
      LABELS device COST 100 TIMEOUT 1200 SKIP_RETURN_CODE 77
      ENVIRONMENT "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard};${ARGN}")
  endforeach()
endfunction()

if(NEARHOP_GPU STREQUAL "EMULATED")
  nearhop_add_device_tests(Warp32 cuda NEARHOP_EMULATED_WARP=32)
  nearhop_add_device_tests(Warp64 cuda NEARHOP_EMULATED_WARP=64)
elseif(NEARHOP_GPU)
  string(TOLOWER ${NEARHOP_GPU} device)
  nearhop_add_device_tests(${NEARHOP_GPU} ${device})
endif()

include(package.cmake)
