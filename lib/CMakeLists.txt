# Each layer is an object library, so that only the store sees HDF5's headers.
set(layers "")
set(dependencies Threads::Threads m)

macro(add_layer name)
  cmake_parse_arguments(layer "" "" "SOURCES;USES;OPTIONS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${layer_SOURCES})
  add_library(${name} OBJECT ${sources})
  target_include_directories(${name} PRIVATE . ../include)
  target_link_libraries(${name} PRIVATE ${layer_USES})
  target_compile_options(${name} PRIVATE ${layer_OPTIONS})
  list(APPEND layers $<TARGET_OBJECTS:${name}>)
  list(APPEND dependencies ${layer_USES})
endmacro()

add_layer(qp_core SOURCES core/*.c ops/*.c cpu/dispatch.c)

file(GLOB kernel_loops CONFIGURE_DEPENDS cpu/*.c)
list(FILTER kernel_loops EXCLUDE REGEX "dispatch\\.c$")
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
  # Planes stay in registers only if the circuits are unrolled whole.
  set_source_files_properties(cpu/map_loops.c PROPERTIES COMPILE_OPTIONS
                              "--param=max-completely-peeled-insns=5000;-g0")
endif()
add_layer(qp_baseline SOURCES ${kernel_loops} OPTIONS -DQP_TARGET=baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_layer(qp_avx2 SOURCES ${kernel_loops} OPTIONS -DQP_TARGET=avx2 -mavx2 -mf16c -mfma -mbmi2)
  add_layer(qp_avx512 SOURCES ${kernel_loops}
            OPTIONS -DQP_TARGET=avx512 -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi
                    -mavx512vnni -mavx512vpopcntdq -mbmi2 -mprefer-vector-width=512)
endif()

if(QPLANES_STORE)
  find_package(PkgConfig)
  if(PkgConfig_FOUND)
    pkg_check_modules(store_libraries IMPORTED_TARGET GLOBAL hdf5>=1.10.7 liblz4 libzstd>=1.4)
    pkg_check_modules(xxhash libxxhash>=0.8)
    pkg_check_modules(jansson IMPORTED_TARGET GLOBAL jansson)
    pkg_check_modules(libzip IMPORTED_TARGET GLOBAL libzip)
  endif()
  if(NOT (store_libraries_FOUND AND xxhash_FOUND AND jansson_FOUND AND libzip_FOUND))
    message(FATAL_ERROR "A library is missing. On Debian or Ubuntu, run:\n"
      "  apt-get install pkg-config libhdf5-dev liblz4-dev libzstd-dev libxxhash-dev "
      "libjansson-dev libzip-dev")
  endif()
  file(GLOB store CONFIGURE_DEPENDS store/*.c)
  list(FILTER store EXCLUDE REGEX "absent\\.c$")
  add_layer(qp_store SOURCES ${store} USES PkgConfig::store_libraries)
  target_include_directories(qp_store SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})
  add_layer(qp_convert SOURCES convert/*.c USES PkgConfig::jansson PkgConfig::libzip)
else()
  add_layer(qp_store_absent SOURCES store/absent.c)
endif()

# The tests also link the back end's C to the host, in place of runtime.cu.
set(layers_without_cuda ${layers} PARENT_SCOPE)
set(dependencies_without_cuda ${dependencies} PARENT_SCOPE)
file(GLOB launches CONFIGURE_DEPENDS cuda/*.c)
list(FILTER launches EXCLUDE REGEX "absent\\.c$")
set(cuda_launches ${launches} PARENT_SCOPE)
if(with_cuda)
  add_layer(qp_cuda SOURCES ${launches})
  add_layer(qp_cuda_runtime SOURCES cuda/runtime.cu USES CUDA::cudart_static
            OPTIONS -fmad=false -Xptxas=--warn-on-spills)
else()
  add_layer(qp_cuda_absent SOURCES cuda/absent.c)
endif()

add_library(qplanes SHARED ${layers})
add_library(qplanes_static STATIC ${layers})
foreach(library qplanes qplanes_static)
  target_include_directories(${library} PUBLIC ../include)
  target_link_libraries(${library} PRIVATE ${dependencies})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME qplanes)
endforeach()
# The worker threads outlive a dlclose, so the code must too.
target_link_options(qplanes PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL)
set_target_properties(qplanes PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

if(SKBUILD)
  set_target_properties(qplanes PROPERTIES EXCLUDE_FROM_ALL ON)
else()
  install(TARGETS qplanes qplanes_static)
  install(DIRECTORY ../include/qplanes TYPE INCLUDE)
endif()
