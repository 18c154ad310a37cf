# How .cu files are compiled: by nvcc, by hipcc, or as plain C++ against the tests' emulator.
#
# All other sources get the same flags under each of the three, so a compiler cache shares them.
# Defines nearhop_gpu_runtime, and nearhop_add_gpu_sources(target sources...).

# Earlier scans count in 32 bits.
set(oldest_cuda 12.8)

if(NEARHOP_GPU STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_banner)
  endif()
  if("${nvcc_banner}" MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_GREATER_EQUAL oldest_cuda)
    set(NEARHOP_GPU CUDA)
  else()
    message(STATUS "Building for the CPU only: found no working nvcc ${oldest_cuda} or later")
    set(NEARHOP_GPU OFF)
  endif()
endif()
if(NOT NEARHOP_GPU MATCHES "^(OFF|CUDA|HIP|EMULATED)$")
  message(FATAL_ERROR "NEARHOP_GPU must be OFF, AUTO, CUDA or HIP; found ${NEARHOP_GPU}")
endif()
add_library(nearhop_gpu_runtime INTERFACE)

if(NEARHOP_GPU STREQUAL "CUDA")
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 80 90 CACHE STRING "Machine code and PTX for each of these")
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit ${oldest_cuda} REQUIRED)
  # The static runtime opens the driver only when it is called, so the program starts without one.
  target_link_libraries(nearhop_gpu_runtime INTERFACE CUDA::cudart_static ${CMAKE_DL_LIBS})
  # For cuBLAS, which is opened by name. Under pip, the copy that PyTorch brings comes first, since
  # a process can load only one.
  if(SKBUILD)
    list(APPEND CMAKE_INSTALL_RPATH $ORIGIN/../nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib
      $ORIGIN/../nvidia/cublas/lib ${CUDAToolkit_LIBRARY_DIR})
  else()
    target_link_options(nearhop_gpu_runtime INTERFACE "LINKER:-rpath,${CUDAToolkit_LIBRARY_DIR}")
  endif()
endif()

if(NEARHOP_GPU STREQUAL "HIP")
  set(NEARHOP_HIP_ARCHITECTURES gfx90a gfx1030 CACHE STRING "The AMD GPUs to compile for")
  find_program(NEARHOP_HIPCC hipcc HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin REQUIRED)
  find_library(NEARHOP_HIP_RUNTIME amdhip64 HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES lib REQUIRED)
  target_link_libraries(nearhop_gpu_runtime INTERFACE ${NEARHOP_HIP_RUNTIME})
endif()

if(NEARHOP_GPU STREQUAL "EMULATED")
  if(NOT NEARHOP_BUILD_TESTS)
    message(FATAL_ERROR "The GPU emulator is test equipment: it needs NEARHOP_BUILD_TESTS")
  endif()
  target_link_libraries(nearhop_gpu_runtime INTERFACE nearhop_emulator)
endif()

# Without contraction a multiply and an add fuse only where the source says so, as on the CPU.
function(nearhop_compile_cuda target)
  # An object library of its own: CMake before 3.25.2 cannot ask nvcc for C++20.
  add_library(${target}_cuda OBJECT ${ARGN})
  target_include_directories(${target}_cuda PRIVATE ${NEARHOP_INCLUDE_DIR}
    $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
  target_compile_options(${target}_cuda PRIVATE
    -std=c++20 --extended-lambda --expt-relaxed-constexpr --fmad=false
    --generate-line-info -Xfatbin=-compress-all
    -Xcompiler=-Wall,-Wextra
    $<$<BOOL:${NEARHOP_WERROR}>:--Werror=all-warnings>)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_cuda>)
endfunction()

# By hand, because CMake's HIP language does not find ROCm where Debian and Ubuntu install it.
function(nearhop_compile_hip target)
  list(TRANSFORM NEARHOP_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE architectures)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    string(REPLACE ${CMAKE_CURRENT_BINARY_DIR}/ "" source ${source})
    string(MAKE_C_IDENTIFIER ${source} name)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${NEARHOP_HIPCC} ${architectures} -std=c++20 -O3 -fPIC
        -ffp-contract=off -Wall -Wextra $<$<BOOL:${NEARHOP_WERROR}>:-Werror>
        -I${NEARHOP_INCLUDE_DIR}
        "-I$<JOIN:$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>,;-I>"
        -MD -MF ${object}.d -x hip -c ${path} -o ${object}
      DEPENDS ${path} DEPFILE ${object}.d WORKING_DIRECTORY ${CMAKE_BINARY_DIR}
      COMMENT "Building HIP object ${source}" COMMAND_EXPAND_LISTS VERBATIM)
    target_sources(${target} PRIVATE ${object})
  endforeach()
endfunction()

function(nearhop_compile_emulated target)
  target_sources(${target} PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES
    LANGUAGE CXX
    COMPILE_OPTIONS "-O1;-Wno-unknown-pragmas"
    COMPILE_DEFINITIONS "NEARHOP_VENDOR_HEADER=\"emulator/vendor.h\""
    INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/tests)
endfunction()

function(nearhop_add_gpu_sources target)
  if(NEARHOP_GPU AND ARGN)
    string(TOLOWER ${NEARHOP_GPU} back_end)
    nearhop_unite(sources ${ARGN})
    cmake_language(CALL nearhop_compile_${back_end} ${target} ${sources})
    target_compile_definitions(${target} PRIVATE NEARHOP_HAS_GPU)
    target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:nearhop_gpu_runtime>)
  endif()
endfunction()
