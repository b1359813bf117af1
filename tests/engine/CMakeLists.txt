file(GLOB engine_test_sources CONFIGURE_DEPENDS *_test.cpp)
trainyard_tests(engine SOURCES ${engine_test_sources} LINK trainyard::export trainyard::train)
# Qt's `slots` macro would break LibTorch's headers.
target_compile_definitions(engine_tests PRIVATE QT_NO_KEYWORDS)
