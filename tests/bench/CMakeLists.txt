add_executable(window_bench window_bench.cpp ../ui/made_runs.cpp)
set_target_properties(window_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_compile_options(window_bench PRIVATE -O1)
target_link_libraries(window_bench PRIVATE trainyard::ui Qt6::Test QCustomPlotQt6::QCustomPlotQt6)
