# Instrumented code is slow to compile. These settings shorten that, and leave every check in.

# Code that only composes kernels spends its time in the compiler, and not in running. At -Og, GCC's
# guesses about uninitialised values are wrong; the release build makes them.
foreach(target nearhop_models nearhop_jobs nearhop_commands nearhop_tests nearhop_eigen_tests)
  if(TARGET ${target})
    target_compile_options(${target} PRIVATE -Og
      "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;--param=asan-instrumentation-with-call-threshold=0>")
  endif()
endforeach()

# But for the folders there that compute.
if(NEARHOP_BUILD_TESTS)
  set(computing jobs/unity_embed.cpp jobs/unity_evaluate.cpp tests/unity_support.cpp)
  list(TRANSFORM computing PREPEND ${PROJECT_BINARY_DIR}/)
  set_property(SOURCE ${computing} jobs/embed/decompositions.cpp
    TARGET_DIRECTORY nearhop_jobs nearhop_tests APPEND PROPERTY COMPILE_OPTIONS -O1)
endif()
