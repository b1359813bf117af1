# The simulated GPUs, in build/tests/sim. simulator.py preloads libcuda.so.1, which loads the modules beside it.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/sim)

execute_process(COMMAND ${CMAKE_NM} --dynamic --undefined-only --without-symbol-versions
                        ${torch_root}/lib/libtorch_cuda.so ${torch_root}/lib/libc10_cuda.so
                OUTPUT_VARIABLE stubs COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " (cuda|cublas|nccl)[A-Z][A-Za-z0-9_]*" stubs "${stubs}")
list(REMOVE_DUPLICATES stubs)
# These need no GPU. cudaGetErrorString also shows the engine where the real runtime lies.
list(FILTER stubs EXCLUDE REGEX "GetError|GetVersion")
list(TRANSFORM stubs REPLACE " (.+)" "UNSIMULATED(\\1)")
list(JOIN stubs "\n" stubs)
configure_file(unsimulated.cpp.in unsimulated.cpp @ONLY)

add_library(simulator SHARED
  cublas.cpp driver.cpp machine.cpp memory.cpp nccl.cpp nvml.cpp peers.cpp races.cpp report.cpp runtime_devices.cpp
  runtime_memory.cpp runtime_streams.cpp streams.cpp thread_block.cpp ${CMAKE_CURRENT_BINARY_DIR}/unsimulated.cpp)
set_target_properties(simulator PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
target_include_directories(simulator PRIVATE .)
target_include_directories(simulator SYSTEM PRIVATE ${CUDA_HEADERS} ${NCCL_HEADERS})
target_compile_options(simulator PUBLIC -idirafter${torch_root}/include)
target_link_libraries(simulator PUBLIC fmt::fmt PRIVATE boost_context nlohmann_json::nlohmann_json)
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
file(CREATE_LINK libcuda.so.1 ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libnvidia-ml.so.1 SYMBOLIC)

add_library(operators MODULE attention.cpp operators.cpp)
target_link_libraries(operators PRIVATE simulator LibTorch::torch)
target_compile_options(operators PRIVATE -O1)
set(modules operators)

foreach(type fp32 fp16 bf16)
  add_library(kernels_${type} MODULE kernel_module.cpp)
  string(TOUPPER ELEMENT_${type} element)
  target_compile_definitions(kernels_${type} PRIVATE ${element})
  target_include_directories(kernels_${type} SYSTEM PRIVATE ${PROJECT_SOURCE_DIR}/core/kernels)
  set_target_properties(kernels_${type} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(kernels_${type} PRIVATE simulator)
  list(APPEND modules kernels_${type})
endforeach()

set_target_properties(${modules} PROPERTIES PREFIX "")
add_custom_target(simulated-gpus DEPENDS ${modules})
