# CLI11 is slow to optimise and runs once, so it has a target of its own.
add_library(trainyard_engine_arguments OBJECT arguments.cpp)
target_compile_options(trainyard_engine_arguments PRIVATE -O0)
target_link_libraries(trainyard_engine_arguments PRIVATE CLI11::CLI11 trainyard::base)

add_executable(trainyard-engine
  chat_command.cpp chat_requests.cpp classify_command.cpp export_command.cpp generate_command.cpp main.cpp
  open_model.cpp rank_command.cpp text_generation.cpp transcribe_command.cpp)
target_link_libraries(trainyard-engine PRIVATE trainyard_engine_arguments trainyard::infer trainyard::terminal trainyard::train)
target_precompile_headers(trainyard-engine REUSE_FROM precompiled_torch)
