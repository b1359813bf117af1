# The engine carries the CUDA kernels as text, and compiles them for the GPU that it finds.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS element_maths.h gpu_kernels.cu)
file(READ element_maths.h element_maths)
string(REPLACE "#pragma once" "" element_maths "${element_maths}")
file(READ gpu_kernels.cu gpu_source)
configure_file(gpu_source.cpp.in gpu_source.cpp @ONLY)
target_sources(trainyard_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/gpu_source.cpp)

# The CPU kernels' loops are vectorized only if comparisons and square roots are known to have no side effects.
set(vector_options -O3 -fopenmp-simd -fno-math-errno -fno-trapping-math)
# Vectors are passed only between functions that are inlined into one instruction set, so their ABI does not matter.
list(APPEND vector_options -Wno-psabi)
file(GLOB cpu_sources CONFIGURE_DEPENDS cpu_*.cpp)
set_source_files_properties(${cpu_sources} TARGET_DIRECTORY trainyard_kernels
                            PROPERTIES COMPILE_OPTIONS "${vector_options}" SKIP_PRECOMPILE_HEADERS ON)
