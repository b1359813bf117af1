# The engine carries the CUDA kernels as text, and compiles them for the GPU that it finds.
# In a template, @NAME@ is the text of NAME.cu or NAME.h.
file(GLOB cuda_texts CONFIGURE_DEPENDS *.cu *_maths.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cuda_texts})
foreach(path IN LISTS cuda_texts)
  cmake_path(GET path STEM name)
  file(READ ${path} text)
  string(REPLACE "#pragma once" "" ${name} "${text}")
endforeach()
file(GLOB templates CONFIGURE_DEPENDS *.cpp.in)
foreach(path IN LISTS templates)
  cmake_path(GET path STEM name)
  configure_file(${path} ${name}.cpp @ONLY)
  target_sources(trainyard_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
endforeach()

# The CPU kernels' loops are vectorized only if comparisons and square roots are known to have no side effects.
set(vector_options -O3 -fopenmp-simd -fno-math-errno -fno-trapping-math)
# Vectors are passed only between functions that are inlined into one instruction set, so their ABI does not matter.
list(APPEND vector_options -Wno-psabi)
file(GLOB cpu_sources CONFIGURE_DEPENDS cpu_*.cpp)
set_source_files_properties(${cpu_sources} TARGET_DIRECTORY trainyard_kernels
                            PROPERTIES COMPILE_OPTIONS "${vector_options}" SKIP_PRECOMPILE_HEADERS ON)
