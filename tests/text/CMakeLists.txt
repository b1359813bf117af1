# What tests/parity/test_text*.py compare with transformers.
add_executable(text_probe probe.cpp)
set_target_properties(text_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(text_probe PRIVATE trainyard::text_chat)

trainyard_tests(text
  SOURCES jinja_test.cpp property_test.cpp text_format_test.cpp
  LINK trainyard::text_chat
  PRECOMPILED tests)
