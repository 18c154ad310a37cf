# The package that find_package(nearhop) reads. It holds no path to its own prefix, so it can move.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/nearhop)
set(bundle_dir ${CMAKE_INSTALL_LIBDIR}/nearhop)

foreach(folder IN LISTS NEARHOP_LIBRARY_FOLDERS)
  set_target_properties(nearhop_${folder} PROPERTIES EXPORT_NAME ${folder})
  install(TARGETS nearhop_${folder} EXPORT nearhop INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()
install(TARGETS nearhop EXPORT nearhop)
install(EXPORT nearhop NAMESPACE nearhop:: FILE nearhopTargets.cmake DESTINATION ${package_dir})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
if(NEARHOP_BUILD_CLI)
  set_target_properties(nearhop_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS nearhop_cli)
endif()

install(CODE "
  set(source_dir [[${PROJECT_SOURCE_DIR}]])
  set(include_dir [[${CMAKE_INSTALL_INCLUDEDIR}]])
  set(waiting ${NEARHOP_TOP_HEADERS})")
install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/install_headers.cmake)

# The libraries are static, so a program links what they use. What was installed here is looked for
# again there, and what was fetched goes with them.
set(find_dependencies "")
set(dependencies Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})
set(bundled "")
set(packages TBB fmt hwy libzip)
set(targets TBB::tbb fmt::fmt hwy::hwy libzip::zip)
foreach(package target IN ZIP_LISTS packages targets)
  get_target_property(is_installed ${target} IMPORTED)
  if(NOT is_installed)
    string(REGEX REPLACE ".*::(.*)" "lib\\1.a" archive ${target})
    install(FILES $<TARGET_FILE:${target}> DESTINATION ${bundle_dir} RENAME ${archive})
    list(APPEND bundled ${archive})
  elseif(package STREQUAL "libzip")
    string(APPEND find_dependencies "nearhop_find_library(zip \"${libzip_LIBDIR}\")\n")
    list(APPEND dependencies [[${nearhop_zip_LIBRARY}]])
  else()
    string(APPEND find_dependencies
      "find_dependency(${package} ${${package}_VERSION} CONFIG HINTS \"${${package}_DIR}\")\n")
    list(APPEND dependencies ${target})
  endif()
endforeach()

if(NEARHOP_MPI)
  string(APPEND find_dependencies "find_dependency(MPI 3.0 COMPONENTS CXX)\n")
  list(APPEND dependencies MPI::MPI_CXX)
endif()

if(NEARHOP_GPU STREQUAL "CUDA")
  cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH toolkit)
  string(APPEND find_dependencies
    "if(NOT CUDAToolkit_ROOT AND NOT DEFINED ENV{CUDAToolkit_ROOT} AND EXISTS \"${toolkit}\")\n"
    "  set(CUDAToolkit_ROOT \"${toolkit}\")\n"
    "endif()\n"
    "find_dependency(CUDAToolkit ${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR})\n")
  list(APPEND dependencies CUDA::cudart_static [[-Wl,-rpath,${CUDAToolkit_LIBRARY_DIR}]])
elseif(NEARHOP_GPU STREQUAL "HIP")
  cmake_path(GET NEARHOP_HIP_RUNTIME PARENT_PATH runtime_dir)
  string(APPEND find_dependencies "nearhop_find_library(amdhip64 \"${runtime_dir}\")\n")
  list(APPEND dependencies [[${nearhop_amdhip64_LIBRARY}]])
endif()

configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/nearhopConfig.cmake.in nearhopConfig.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS bundle_dir NO_SET_AND_CHECK_MACRO)
# Before 1.0, a minor release may change the interface.
write_basic_package_version_file(nearhopConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/nearhopConfig.cmake ${PROJECT_BINARY_DIR}/nearhopConfigVersion.cmake
  DESTINATION ${package_dir})
