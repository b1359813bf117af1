# Imported targets for LibTorch. Its own CMake package demands a CUDA toolkit, which users need not have, so CUDA's
# and NCCL's headers come from NVIDIA's wheels beside it.
#   LibTorch::torch  tensors, autograd and c10d
#   LibTorch::cuda   CUDA's and NCCL's headers; defines TRAINYARD_WITH_CUDA when this LibTorch has CUDA

set(TRAINYARD_LIBTORCH "" CACHE PATH "A LibTorch or PyTorch folder to use instead of the one in .deps/venv")
if(TRAINYARD_LIBTORCH)
  set(torch_root ${TRAINYARD_LIBTORCH})
else()
  file(GLOB torch_root ${PROJECT_SOURCE_DIR}/.deps/venv/lib/python3*/site-packages/torch)
endif()
if(NOT EXISTS "${torch_root}/lib/libtorch_cpu.so")
  message(FATAL_ERROR "No LibTorch in '${torch_root}'. Run ./dev build, or name one with TRAINYARD_LIBTORCH.")
endif()
file(REAL_PATH ${torch_root} torch_root)

file(STRINGS ${torch_root}/include/torch/headeronly/version.h torch_version REGEX "define TORCH_VERSION_(MAJOR|MINOR|PATCH)")
string(REGEX MATCHALL "[0-9]+" torch_version "${torch_version}")
list(JOIN torch_version . torch_version)
set(torch_cuda_major 0)

add_library(LibTorch::torch INTERFACE IMPORTED)
# Searched last, so that the distribution's fmt wins over the other version that LibTorch bundles.
target_compile_options(LibTorch::torch INTERFACE
                       -idirafter${torch_root}/include -idirafter${torch_root}/include/torch/csrc/api/include)
target_compile_definitions(LibTorch::torch INTERFACE USE_DISTRIBUTED USE_C10D_GLOO)
target_link_libraries(LibTorch::torch INTERFACE ${torch_root}/lib/libtorch_cpu.so ${torch_root}/lib/libc10.so)

add_library(LibTorch::cuda INTERFACE IMPORTED)
if(EXISTS ${torch_root}/lib/libtorch_cuda.so)
  set(wheels ${torch_root}/../nvidia)
  find_path(CUDA_HEADERS crt/host_defines.h REQUIRED NO_CACHE
            HINTS ${wheels}/cu13/include PATHS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
  find_path(NCCL_HEADERS nccl.h REQUIRED NO_CACHE HINTS ${wheels}/nccl/include)
  file(STRINGS ${CUDA_HEADERS}/cuda_runtime_api.h cuda_version REGEX "^#define CUDART_VERSION ")
  string(REGEX MATCH "[0-9][0-9]" torch_cuda_major "${cuda_version}")
  target_include_directories(LibTorch::cuda SYSTEM INTERFACE ${CUDA_HEADERS} ${NCCL_HEADERS})
  target_compile_definitions(LibTorch::cuda INTERFACE TRAINYARD_WITH_CUDA USE_C10D_NCCL)
  # The runtime that LibTorch itself loads. Wheels have no unversioned name for it.
  file(GLOB runtimes ${torch_root}/lib/libcudart*.so* ${wheels}/*/lib/libcudart.so.*)
  if(NOT runtimes)
    find_library(runtimes cudart REQUIRED NO_CACHE PATHS $ENV{CUDA_HOME}/lib64 /usr/local/cuda/lib64)
  endif()
  list(GET runtimes 0 runtime)
  file(REAL_PATH ${runtime} runtime)
  target_link_libraries(LibTorch::cuda INTERFACE
                        ${torch_root}/lib/libtorch_cuda.so ${torch_root}/lib/libc10_cuda.so ${runtime})
  # The CUDA operators register themselves when the library loads, so the linker must not drop it as unused.
  target_link_options(LibTorch::cuda INTERFACE LINKER:--no-as-needed)
endif()
