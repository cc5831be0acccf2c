find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB sources CONFIGURE_DEPENDS extension/*.c extension/files/*.c)
if(QPLANES_STORE)
  list(FILTER sources EXCLUDE REGEX "/no_files\\.c$")
else()
  list(FILTER sources EXCLUDE REGEX "/extension/files/")
endif()
add_library(extension OBJECT ${sources})
target_include_directories(extension PRIVATE ../include)
target_link_libraries(extension PRIVATE Python::Module)
# The stable ABI: one build serves Python 3.11 and every later version.
target_compile_definitions(extension PRIVATE Py_LIMITED_API=0x030B0000)

# Leaves a package that can be imported in a folder of the build.
function(add_package target library folder)
  set(package ${PROJECT_BINARY_DIR}/${folder}/qplanes)
  add_library(${target} MODULE $<TARGET_OBJECTS:extension>)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so
                        LIBRARY_OUTPUT_DIRECTORY ${package})
  target_link_libraries(${target} PRIVATE ${library})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  file(GLOB modules CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python-reader/qplanes/*.py)
  add_custom_target(${target}_modules COMMAND ${CMAKE_COMMAND} -E make_directory ${package}
                    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${modules} ${package})
  add_dependencies(${target} ${target}_modules)
endfunction()

add_package(_core qplanes_static python)
install(TARGETS _core DESTINATION qplanes)
install(FILES qplanes_reader.py DESTINATION .)
