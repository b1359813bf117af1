# A separate library, so that only these files see CUDA's headers.
add_library(trainyard_cuda STATIC cuda.cpp nvrtc.cpp)
target_include_directories(trainyard_cuda PRIVATE ${PROJECT_BINARY_DIR}/include/device)
target_link_libraries(trainyard_cuda PRIVATE trainyard::system LibTorch::torch LibTorch::cuda)
target_link_libraries(trainyard_device PRIVATE trainyard_cuda)
