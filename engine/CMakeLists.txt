nearhop_add_library(engine
  SOURCES
    allocator.cpp atomic_file.cpp autograd.cpp budget.cpp check.cpp context.cpp copy.cpp
    copy_cpu.cpp device.cpp dtype.cpp machine.cpp op.cpp page_pool.cpp parallel.cpp plan.cpp random.cpp
    recording.cpp shape.cpp step_input.cpp stream.cpp tape.cpp tensor.cpp
    autocast.cpp file.cpp interrupt.cpp resident.cpp
    executor/constants.cpp executor/feeds.cpp executor/pieces.cpp executor/placement.cpp
    executor/program.cpp executor/recorder.cpp executor/replay.cpp executor/report.cpp
    executor/spill.cpp executor/workspace.cpp
  GPU_SOURCES
    copy_gpu.cu gpu/algorithms.cu gpu/launch_graph.cu gpu/memory_pool.cu gpu/runtime.cu
    gpu/select.cu
  PRIVATE TBB::tbb Threads::Threads)
