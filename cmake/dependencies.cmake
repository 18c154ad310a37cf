# Installed packages come first; whatever is missing is fetched at a pinned release.
include(FetchContent)

# Builds a GitHub project as part of ours. Further arguments are NAME=VALUE options for it.
function(nearhop_fetch name repository tag)
  message(STATUS "${name} is not installed: fetching ${repository} ${tag}")
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  # CMake 4 refuses a project that asks for less.
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
  set(BUILD_SHARED_LIBS OFF)
  set(BUILD_TESTING OFF)
  foreach(option IN LISTS ARGN)
    string(REPLACE "=" ";" option ${option})
    set(${option})
  endforeach()
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.28)
    set(as_third_party SYSTEM EXCLUDE_FROM_ALL)
  endif()
  FetchContent_Declare(${name}
    GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON
    ${as_third_party})
  FetchContent_MakeAvailable(${name})
endfunction()

macro(nearhop_find_or_fetch name minimum_version)
  find_package(${name} ${minimum_version} CONFIG QUIET)
  if(NOT ${name}_FOUND)
    nearhop_fetch(${name} ${ARGN})
  endif()
endmacro()

find_package(Threads REQUIRED)
nearhop_find_or_fetch(TBB 2021.5 uxlfoundation/oneTBB v2022.0.0
  TBB_TEST=OFF TBB_STRICT=OFF TBBMALLOC_BUILD=OFF TBB_INSTALL=OFF)
nearhop_find_or_fetch(fmt 9 fmtlib/fmt 11.0.2 FMT_INSTALL=OFF)
nearhop_find_or_fetch(hwy 1.0.3 google/highway 1.2.0
  HWY_ENABLE_TESTS=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_INSTALL=OFF)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()

# Sources define XXH_INLINE_ALL, so its header is all that they need.
find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
  nearhop_fetch(xxhash Cyan4973/xxHash v0.8.2)
  FetchContent_GetProperties(xxhash SOURCE_DIR XXHASH_INCLUDE_DIR)
endif()
add_library(nearhop_xxhash INTERFACE)
target_include_directories(nearhop_xxhash SYSTEM INTERFACE ${XXHASH_INCLUDE_DIR})

if(NEARHOP_MPI)
  set(MPI_CXX_SKIP_MPICXX ON CACHE BOOL "Leave out MPI's retired C++ interface")
  find_package(MPI 3.0 REQUIRED COMPONENTS CXX)
endif()

find_package(ZLIB REQUIRED)
# Debian's CMake package for libzip fails unless its command-line tools are installed too.
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(libzip QUIET IMPORTED_TARGET GLOBAL libzip>=1.7)
endif()
if(libzip_FOUND)
  add_library(libzip::zip ALIAS PkgConfig::libzip)
else()
  nearhop_fetch(libzip nih-at/libzip v1.11.2
    BUILD_TOOLS=OFF BUILD_REGRESS=OFF BUILD_OSSFUZZ=OFF BUILD_EXAMPLES=OFF BUILD_DOC=OFF
    ENABLE_BZIP2=OFF ENABLE_LZMA=OFF ENABLE_ZSTD=OFF ENABLE_OPENSSL=OFF ENABLE_GNUTLS=OFF
    ENABLE_MBEDTLS=OFF LIBZIP_DO_INSTALL=OFF)
endif()

if(NEARHOP_BUILD_CLI OR NEARHOP_BUILD_PYTHON)
  nearhop_find_or_fetch(CLI11 2.1 CLIUtils/CLI11 v2.4.2)
endif()
nearhop_find_or_fetch(nlohmann_json 3.10 nlohmann/json v3.11.3)
nearhop_find_or_fetch(Eigen3 3.4 eigen-mirror/eigen 3.4.0 EIGEN_BUILD_DOC=OFF)
if(NEARHOP_BUILD_TESTS)
  nearhop_find_or_fetch(GTest 1.11 google/googletest v1.15.2 INSTALL_GTEST=OFF)
endif()
if(NEARHOP_BUILD_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  # The copy from pip comes first: a distribution's may predate NumPy 2.
  execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
    OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  nearhop_find_or_fetch(pybind11 2.13 pybind/pybind11 v3.0.1)
  nearhop_find_or_fetch(dlpack "" dmlc/dlpack v1.1 BUILD_MOCK=OFF)
endif()
