# How every target of the project is compiled.

set(NEARHOP_LIBRARY_FOLDERS engine graph ops models datasets jobs)
set(NEARHOP_TOP_HEADERS nearhop.h eigen.h)

# Links give the folders their <nearhop/...> names without putting a bare graph/ on anyone's path.
set(NEARHOP_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${NEARHOP_INCLUDE_DIR}/nearhop)
foreach(entry IN LISTS NEARHOP_LIBRARY_FOLDERS NEARHOP_TOP_HEADERS)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${NEARHOP_INCLUDE_DIR}/nearhop/${entry} SYMBOLIC)
endforeach()

function(nearhop_configure target)
  # Without contraction a multiply and an add fuse only where the source says so, and a kernel's
  # variants agree to the bit.
  target_compile_options(${target} PRIVATE
    -ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wnon-virtual-dtor
    $<$<BOOL:${NEARHOP_WERROR}>:-Werror>)
  # GCC takes a source that is included for a header, whose classes may not use local types.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  # A parent project that sets no build type should not get unoptimised kernels.
  target_compile_options(${target} PRIVATE "$<$<CONFIG:>:-O3;-DNDEBUG>")
  if(NEARHOP_SANITIZE)
    set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
    if(NEARHOP_SANITIZE STREQUAL "THREAD")
      set(sanitizers -fsanitize=thread)
      target_compile_definitions(${target} PRIVATE NEARHOP_CHECKS_RACES)
    endif()
    target_compile_options(${target} PRIVATE ${sanitizers} -fno-omit-frame-pointer)
    target_compile_definitions(${target} PRIVATE NEARHOP_ONE_SIMD_TARGET _GLIBCXX_ASSERTIONS)
    target_link_options(${target} PUBLIC ${sanitizers})
  endif()
endfunction()

# nearhop_add_library(folder SOURCES ... [GPU_SOURCES ...]
#                     [PUBLIC libraries...] [PRIVATE libraries...])
function(nearhop_add_library folder)
  cmake_parse_arguments(ARG "" "" "SOURCES;GPU_SOURCES;PUBLIC;PRIVATE" ${ARGN})
  set(target nearhop_${folder})
  nearhop_unite(sources ${ARG_SOURCES})
  add_library(${target} STATIC ${sources})
  add_library(nearhop::${folder} ALIAS ${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${NEARHOP_INCLUDE_DIR}>)
  target_link_libraries(${target} PUBLIC ${ARG_PUBLIC})
  # An installed package finds these in its own way: see install.cmake.
  foreach(library IN LISTS ARG_PRIVATE ITEMS fmt::fmt)
    target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:${library}>)
  endforeach()
  target_link_libraries(${target} PRIVATE $<INSTALL_INTERFACE:nearhop::dependencies>)
  nearhop_configure(${target})
  nearhop_add_gpu_sources(${target} ${ARG_GPU_SOURCES})
endfunction()
