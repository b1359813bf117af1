# What tests/parity/test_text*.py compare with transformers.
add_executable(text_probe probe.cpp)
set_target_properties(text_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_compile_options(text_probe PRIVATE -O0)
target_link_libraries(text_probe PRIVATE trainyard::text)
