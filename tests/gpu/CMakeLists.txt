# The library with the CUDA back end's kernels run on the host.
add_library(qplanes_on_host STATIC ${layers_without_cuda} ${cuda_launches}
            host_runtime.c host_streams.c)
target_include_directories(qplanes_on_host PUBLIC ../../include PRIVATE ../../lib)
target_link_libraries(qplanes_on_host PRIVATE ${dependencies_without_cuda})

function(add_device_tests place)
  add_executable(operations_${place} ../extended/run_operations.c)
  target_link_libraries(operations_${place} PRIVATE operations ${ARGN})
  add_executable(devices_${place} ../c/test_devices.c)
  target_include_directories(devices_${place} PRIVATE .)
  target_link_libraries(devices_${place} PRIVATE ${ARGN} m)
endfunction()

add_device_tests(on_host qplanes_on_host)
foreach(name operations devices)
  add_test(NAME ${name}_on_host COMMAND ${name}_on_host)
  set_tests_properties(${name}_on_host PROPERTIES ENVIRONMENT QPLANES_TEST_DEVICE=cuda)
endforeach()
if(QPLANES_PYTHON)
  add_package(package_on_host qplanes_on_host python_on_host)
endif()

if(with_cuda)
  # With a shared runtime, the harness refuses only the library's own allocations.
  add_library(qplanes_on_gpu STATIC ${layers_without_cuda} $<TARGET_OBJECTS:qp_cuda>
              $<TARGET_OBJECTS:qp_cuda_runtime>)
  target_include_directories(qplanes_on_gpu PUBLIC ../../include)
  target_link_libraries(qplanes_on_gpu PRIVATE ${dependencies_without_cuda} CUDA::cudart)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  add_device_tests(on_gpu qplanes_on_gpu)
endif()
