find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# Runs a test program under each cap on the instruction set, with one thread and with three.
function(add_c_test name)
  add_executable(test_${name} c/test_${name}.c)
  target_link_libraries(test_${name} PRIVATE qplanes PkgConfig::cmocka Threads::Threads m)
  foreach(isa ${ARGN})
    foreach(threads 1 3)
      add_test(NAME ${name}_${isa}_${threads} COMMAND test_${name})
      set_tests_properties(${name}_${isa}_${threads} PROPERTIES SKIP_RETURN_CODE 77
                           ENVIRONMENT "QPLANES_ISA=${isa};QPLANES_THREADS=${threads}")
    endforeach()
  endforeach()
endfunction()

add_c_test(tensor baseline avx2 avx512)
add_c_test(pack baseline avx2 avx512)
add_c_test(decode baseline avx2 avx512)
add_c_test(quantize baseline avx2 avx512)
if(QPLANES_STORE)
  add_c_test(file baseline)
endif()

add_executable(bench_kernels bench/kernels.c)
target_link_libraries(bench_kernels PRIVATE qplanes)
add_executable(fingerprint extended/fingerprint.c)
target_link_libraries(fingerprint PRIVATE qplanes)
