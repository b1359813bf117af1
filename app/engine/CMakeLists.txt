# CLI11 is slow to optimise and runs once, so it has a target of its own.
add_library(trainyard_engine_arguments OBJECT arguments.cpp)
target_compile_options(trainyard_engine_arguments PRIVATE -O0)
target_link_libraries(trainyard_engine_arguments PRIVATE CLI11::CLI11 trainyard::base)

add_executable(trainyard-engine main.cpp model_commands.cpp rank_command.cpp ../cli/progress_line.cpp)
target_link_libraries(trainyard-engine PRIVATE trainyard_engine_arguments trainyard::infer trainyard::train)
target_precompile_headers(trainyard-engine REUSE_FROM precompiled_torch)
set_target_properties(trainyard-engine PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(trainyard-engine PRIVATE -fPIC)
