trainyard_tests(data
  SOURCES dataset_test.cpp steps_test.cpp
  LINK trainyard::data
  PRECOMPILED tests)
