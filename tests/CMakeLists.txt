# The table of operations needs no cmocka, so that it also runs where there is none.
# It stands between the library and the allocator, to count memory and to refuse it.
file(GLOB operation_checks CONFIGURE_DEPENDS c/operations/*.c)
add_library(operation_checks OBJECT ${operation_checks})
target_include_directories(operation_checks PUBLIC ../include)
add_library(operations INTERFACE)
target_link_libraries(operations INTERFACE $<TARGET_OBJECTS:operation_checks> operation_checks m)
set(wrapped_allocator LINKER:--wrap=malloc,--wrap=calloc,--wrap=posix_memalign,--wrap=free)
target_link_options(operations INTERFACE ${wrapped_allocator})

add_subdirectory(gpu)
if(NOT QPLANES_TESTS)
  return()
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# Runs a test program under each cap on the instruction set, with one thread and with three.
# With no cap, it runs once.
function(add_c_test name)
  add_executable(test_${name} c/test_${name}.c)
  target_link_libraries(test_${name} PRIVATE PkgConfig::cmocka Threads::Threads m
                        $<TARGET_NAME_IF_EXISTS:${name}>
                        $<IF:$<TARGET_EXISTS:${name}>,qplanes_static,qplanes>)
  if(NOT ARGN)
    add_test(NAME ${name} COMMAND test_${name})
  endif()
  foreach(isa ${ARGN})
    foreach(threads 1 3)
      add_test(NAME ${name}_${isa}_${threads} COMMAND test_${name})
      set_tests_properties(${name}_${isa}_${threads} PROPERTIES SKIP_RETURN_CODE 77
                           ENVIRONMENT "QPLANES_ISA=${isa};QPLANES_THREADS=${threads}")
    endforeach()
  endforeach()
endfunction()

add_c_test(operations baseline avx2 avx512)
add_c_test(results baseline)
add_c_test(tensor baseline avx2 avx512)
add_c_test(pack baseline avx2 avx512)
add_c_test(decode baseline avx2 avx512)
add_c_test(quantize baseline avx2 avx512)
add_c_test(linear baseline avx2 avx512)
if(QPLANES_STORE)
  add_c_test(file baseline)
  add_c_test(damage)
  add_c_test(threads)

  add_library(allocations INTERFACE)
  target_sources(allocations INTERFACE c/operations/allocator.c)
  target_link_options(allocations INTERFACE ${wrapped_allocator}
    LINKER:--wrap=realloc,--wrap=strdup,--wrap=strndup,--wrap=asprintf,--wrap=vasprintf
    LINKER:--wrap=realpath,--wrap=tsearch,--wrap=mmap)
  add_c_test(allocations)

  # Only compiled here. extended/test_fuzzing.py links it to libFuzzer.
  add_library(fuzz OBJECT extended/fuzz.c)
  target_include_directories(fuzz PRIVATE ../lib ../include)
  target_link_libraries(fuzz PRIVATE PkgConfig::jansson PkgConfig::libzip)

  file(READ ../docs/c.md manual)
  string(REGEX REPLACE ".*```c\n([^`]*)```.*" "\\1" example "${manual}")
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/example.c "${example}")
  add_executable(example ${CMAKE_CURRENT_BINARY_DIR}/example.c)
  target_link_libraries(example PRIVATE qplanes)
  add_test(NAME manual_example COMMAND example)
  set_tests_properties(manual_example PROPERTIES PASS_REGULAR_EXPRESSION "-0.86 came back as -0.8")
endif()

add_executable(bench_kernels bench/kernels.c)
target_link_libraries(bench_kernels PRIVATE qplanes)
add_executable(run_operations extended/run_operations.c)
target_link_libraries(run_operations PRIVATE operations qplanes_static)
add_executable(fingerprint extended/fingerprint.c)
target_link_libraries(fingerprint PRIVATE qplanes)
