nearhop_add_library(ops
  SOURCES
    attention/attention.cpp attention/cpu.cpp attention/scores_cpu.cpp
    blas/arrange.cpp blas/copy_cpu.cpp blas/cpu.cpp blas/group_cpu.cpp blas/operands.cpp
    blas/product.cpp
    blas/narrow_cpu.cpp
    blas/rules.cpp blas/sddmm.cpp blas/spgemm.cpp blas/spmm.cpp blas/spmm_coo.cpp blas/staging.cpp
    concat/concat.cpp
    decompose/cpu.cpp decompose/symmetric.cpp
    edges/dropout_cpu.cpp edges/ends_cpu.cpp edges/results.cpp edges/visits.cpp edges/walk.cpp
    elementwise/broadcast.cpp elementwise/cpu.cpp elementwise/elementwise.cpp
    elementwise/functions.cpp elementwise/map_cpu.cpp
    formula/cpu.cpp formula/formula.cpp formula/step_cpu.cpp
    gine/cpu.cpp gine/gine.cpp
    epilogue/cpu.cpp epilogue/epilogue.cpp epilogue/finish_cpu.cpp epilogue/fused.cpp
    epilogue/fusion.cpp
    halo/halo.cpp halo/spmm_of_part.cpp
    index/check.cpp index/copy_cpu.cpp index/gather.cpp index/groups.cpp index/loops_cpu.cpp
    index/reduction.cpp index/scatter_cpu.cpp index/segment.cpp index/segments_cpu.cpp
    loss/classification.cpp loss/cpu.cpp
    loss/pointwise.cpp loss/pointwise_cpu.cpp
    matmul/cpu.cpp matmul/matmul.cpp matmul/narrow_relation.cpp matmul/relation.cpp
    metrics/metrics.cpp metrics/ranking.cpp
    multihop/hops.cpp multihop/ppr.cpp
    norm/graph_norm.cpp norm/moments_cpu.cpp norm/norm.cpp norm/standardize_cpu.cpp
    normalize/gcn_weights.cpp
    pairs/cpu.cpp pairs/pairs.cpp
    pool/pool.cpp
    propagate/blocks.cpp propagate/probe.cpp propagate/propagate.cpp
    quantize/cpu.cpp quantize/quantize.cpp
    rows/combine_cpu.cpp rows/convert_cpu.cpp rows/dots_cpu.cpp rows/widening.cpp
    sddmm/cpu.cpp sddmm/dot_cpu.cpp sddmm/sddmm.cpp
    share/share.cpp
    simd/simd.cpp
    skipgram/cpu.cpp
    softmax/cpu.cpp softmax/rows_cpu.cpp softmax/softmax.cpp
    spgemm/assembler.cpp spgemm/budget.cpp spgemm/cpu.cpp spgemm/numbering.cpp
    spgemm/pruning.cpp
    spgemm/sampled_cpu.cpp spgemm/spgemm.cpp spgemm/values.cpp spgemm/whole_cpu.cpp
    spgemm/workload.cpp
    spmm/aggregation.cpp spmm/cpu.cpp spmm/cpu_plan.cpp spmm/message_cpu.cpp spmm/spmm.cpp
    spmm/low_precision_cpu.cpp spmm/winner_grad_cpu.cpp
    update/cpu.cpp update/update.cpp
  GPU_SOURCES
    attention/gpu.cu attention/grad_gpu.cu attention/pairs_gpu.cu
    blas/gpu.cu
    elementwise/gpu.cu elementwise/map_gpu.cu
    epilogue/gpu.cu
    gine/gpu.cu
    index/gpu.cu
    loss/gpu.cu loss/pointwise_gpu.cu
    matmul/blas.cu matmul/gpu.cu matmul/tiled_gemm.cu
    norm/gpu.cu
    quantize/gpu.cu
    rows/gpu.cu
    sddmm/gpu.cu
    softmax/gpu.cu
    spgemm/gpu/bins.cu spgemm/gpu/bitmap_rows.cu spgemm/gpu/filter.cu spgemm/gpu/hash_rows.cu
    spgemm/gpu/paths.cu spgemm/gpu/pieces.cu spgemm/gpu/short_rows.cu spgemm/gpu/sizes.cu
    spgemm/gpu/spgemm.cu spgemm/gpu/sums.cu spgemm/gpu/top_k.cu spgemm/gpu/whole_rows.cu
    spmm/gpu.cu spmm/winner_grad_gpu.cu
    update/gpu.cu
  PUBLIC nearhop::graph
  PRIVATE hwy::hwy)
