trainyard_tests(plan SOURCES job_test.cpp layout_test.cpp LINK trainyard::plan PRECOMPILED tests)
