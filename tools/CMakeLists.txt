file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(qplanes_command ${sources})
target_link_libraries(qplanes_command PRIVATE qplanes_static PkgConfig::jansson)
set_target_properties(qplanes_command PROPERTIES
                      OUTPUT_NAME qplanes RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(SKBUILD)
  install(TARGETS qplanes_command DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS qplanes_command)
endif()
