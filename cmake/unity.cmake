# Most of a source's compile time goes into the same library headers and templates as its
# neighbours', so the sources of one folder are compiled together. Names in their anonymous
# namespaces must therefore differ. With NEARHOP_UNITY=OFF, an edit recompiles only its own file.
#
# CMake's own unity builds write absolute paths, which a compiler cache cannot share.

# nearhop_unite(variable sources...) sets the variable to what is to be compiled in their place.
# A source that has been given flags of its own stays apart.
function(nearhop_unite variable)
  set(alone)
  set(groups)
  foreach(source IN LISTS ARGN)
    # Highway includes a kernel's file again for each instruction set.
    file(STRINGS ${source} includes_itself REGEX "hwy/foreach_target.h" LIMIT_COUNT 1)
    get_source_file_property(definitions ${source} COMPILE_DEFINITIONS)
    get_source_file_property(options ${source} COMPILE_OPTIONS)
    if(includes_itself OR definitions OR options OR NOT NEARHOP_UNITY)
      list(APPEND alone ${source})
      continue()
    endif()
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET source EXTENSION extension)
    string(MAKE_C_IDENTIFIER "unity/${folder}" group)
    string(APPEND group ${extension})
    list(APPEND groups ${group})
    file(RELATIVE_PATH path ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${source})
    string(APPEND text_of_${group} "#include \"${path}\"\n")
  endforeach()
  list(REMOVE_DUPLICATES groups)
  foreach(group IN LISTS groups)
    file(CONFIGURE OUTPUT ${group} CONTENT "${text_of_${group}}")
  endforeach()
  list(TRANSFORM groups PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
  set(${variable} ${groups} ${alone} PARENT_SCOPE)
endfunction()
