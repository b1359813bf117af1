trainyard_tests(base SOURCES base_test.cpp LINK trainyard::base PRECOMPILED tests)
