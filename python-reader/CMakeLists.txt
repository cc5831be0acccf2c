find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB sources CONFIGURE_DEPENDS extension/*.c)
python_add_library(_core MODULE ${sources})
# The stable ABI: one build serves Python 3.11 and every later version.
target_compile_definitions(_core PRIVATE Py_LIMITED_API=0x030B0000)
set_target_properties(_core PROPERTIES SUFFIX .abi3.so)
target_link_libraries(_core PRIVATE qplanes_static)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
install(TARGETS _core DESTINATION qplanes)
install(FILES qplanes_reader.py DESTINATION .)
