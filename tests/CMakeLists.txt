add_executable(bench_kernels bench/kernels.c)
target_link_libraries(bench_kernels PRIVATE qplanes)
