trainyard_module(device
  SOURCES device.cpp gloo.cpp memory.cpp tensor_heap.cpp
  PUBLIC trainyard::base LibTorch::torch
  PRIVATE trainyard_cuda
  PRECOMPILED torch)

# Apart, so that only these files see CUDA's headers.
add_library(trainyard_cuda STATIC card_code.cpp cuda.cpp)
target_include_directories(trainyard_cuda PRIVATE ${PROJECT_BINARY_DIR}/include/device)
target_link_libraries(trainyard_cuda PRIVATE trainyard::base LibTorch::torch LibTorch::cuda)
