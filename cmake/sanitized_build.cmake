# Instrumented code is slow to compile. These settings shorten that, and leave every check in.

set(standard_headers <algorithm> <array> <atomic> <chrono> <cmath> <filesystem> <functional> <map>
  <memory> <mutex> <numeric> <optional> <span> <string> <unordered_map> <variant> <vector>)
list(TRANSFORM NEARHOP_LIBRARY_FOLDERS PREPEND nearhop_ OUTPUT_VARIABLE libraries)

# ccache needs pch_defines and time_macros in its sloppiness for these: see ./run.
function(nearhop_precompile target)
  if(TARGET ${target})
    target_precompile_headers(${target} PRIVATE ${standard_headers} ${ARGN})
  endif()
endfunction()
foreach(library IN LISTS libraries)
  nearhop_precompile(${library} <fmt/format.h> <fmt/ranges.h>)
endforeach()
nearhop_precompile(nearhop_commands <fmt/format.h> <CLI/CLI.hpp> <nlohmann/json.hpp>)
nearhop_precompile(nearhop_tests <gmock/gmock.h>)

# Code that only composes kernels spends its time in the compiler, and not in running. At -Og, GCC's
# guesses about uninitialised values are wrong; the release build makes them.
foreach(target nearhop_models nearhop_jobs nearhop_commands nearhop_tests nearhop_eigen_tests)
  if(TARGET ${target})
    target_compile_options(${target} PRIVATE -Og
      "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;--param=asan-instrumentation-with-call-threshold=0>")
  endif()
endforeach()

# But for the few files there that compute.
if(NEARHOP_BUILD_TESTS)
  set(computing
    jobs/embed/decompositions.cpp jobs/embed/skipgram.cpp jobs/embed/tall.cpp
    jobs/evaluate/logistic.cpp tests/support/edge_reference.cpp tests/support/reference.cpp
    TARGET_DIRECTORY nearhop_jobs nearhop_tests)
  set_property(SOURCE ${computing} APPEND PROPERTY COMPILE_OPTIONS -O1)
  set_property(SOURCE ${computing} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endif()
