# What tests/parity/test_scores.py compares with scikit-learn, rouge-score and jiwer.
add_executable(verdict_probe probe.cpp)
set_target_properties(verdict_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_precompile_headers(verdict_probe REUSE_FROM precompiled_core)
target_link_libraries(verdict_probe PRIVATE trainyard::verdict)

trainyard_tests(verdict
  SOURCES interval_test.cpp objectives_test.cpp scorer_test.cpp store_test.cpp summary_test.cpp
  LINK trainyard::verdict
  PRECOMPILED tests)
