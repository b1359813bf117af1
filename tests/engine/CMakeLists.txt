trainyard_tests(engine SOURCES executor_test.cpp generation_test.cpp gemm_test.cpp gradients_test.cpp infer_test.cpp kernels_test.cpp
                               ops_test.cpp
  LINK trainyard::export trainyard::train)
# Qt's `slots` macro would break LibTorch's headers.
target_compile_definitions(engine_tests PRIVATE QT_NO_KEYWORDS)
