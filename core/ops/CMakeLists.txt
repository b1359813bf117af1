# The engine carries the CUDA kernels as text, and compiles them for the card that it finds.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels/element_maths.h kernels/card.cu)
file(READ kernels/element_maths.h element_maths)
string(REPLACE "#pragma once" "" element_maths "${element_maths}")
file(READ kernels/card.cu card_source)
configure_file(kernels/card_source.cpp.in card_source.cpp @ONLY)

trainyard_module(ops
  SOURCES attention.cpp autograd.cpp convolution.cpp cross_entropy.cpp elementwise.cpp linear.cpp
          low_rank.cpp nf4.cpp norm.cpp over_time.cpp product.cpp
          kernels/card.cpp kernels/choice.cpp kernels/fallback.cpp kernels/gpu_attention.cpp kernels/plain.cpp
          kernels/plain_attention.cpp kernels/processor.cpp kernels/processor_attention.cpp kernels/trial.cpp
          ${CMAKE_CURRENT_BINARY_DIR}/card_source.cpp
  PUBLIC trainyard::device
  PRIVATE trainyard::plan
  PRECOMPILED torch)

# Their loops become vector code only if comparisons and roots are known to have no side effects.
set(vector_options -O3 -fopenmp-simd -fno-math-errno -fno-trapping-math)
set_source_files_properties(kernels/processor.cpp kernels/processor_attention.cpp
                            PROPERTIES COMPILE_OPTIONS "${vector_options}" SKIP_PRECOMPILE_HEADERS ON)
