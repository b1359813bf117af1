trainyard_tests(base SOURCES base_test.cpp messages_test.cpp process_test.cpp LINK trainyard::base PRECOMPILED tests)
