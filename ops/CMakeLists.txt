nearhop_add_library(ops
  SOURCES
    elementwise/cpu.cpp elementwise/elementwise.cpp
    epilogue/cpu.cpp epilogue/epilogue.cpp epilogue/fused.cpp
    loss/classification.cpp loss/cpu.cpp
    matmul/cpu.cpp matmul/matmul.cpp
    simd/simd.cpp
    spmm/cpu.cpp spmm/cpu_plan.cpp spmm/spmm.cpp spmm/winner_grad_cpu.cpp
    update/cpu.cpp update/update.cpp
  PUBLIC nearhop::graph
  PRIVATE hwy::hwy)
