nearhop_add_library(engine
  SOURCES
    allocator.cpp autograd.cpp context.cpp copy.cpp device.cpp dtype.cpp machine.cpp op.cpp
    page_pool.cpp parallel.cpp random.cpp recording.cpp shape.cpp tape.cpp tensor.cpp
  PRIVATE TBB::tbb Threads::Threads)
