# CLI11 is slow to optimise and runs once, so it has a target of its own.
add_library(trainyard_arguments OBJECT arguments.cpp)
target_compile_options(trainyard_arguments PRIVATE -O0)
target_link_libraries(trainyard_arguments PRIVATE CLI11::CLI11 trainyard::libraries trainyard::terminal)

add_executable(trainyard
  audit_commands.cpp checkpoint_commands.cpp doctor_command.cpp eval_commands.cpp finetune_command.cpp
  import_command.cpp main.cpp preview.cpp queue_commands.cpp recipe_commands.cpp run_commands.cpp setup_command.cpp shard_command.cpp
  metric_text.cpp samples_command.cpp train_commands.cpp verify_command.cpp)
target_link_libraries(trainyard PRIVATE trainyard_arguments trainyard::core trainyard::terminal)
target_precompile_headers(trainyard REUSE_FROM precompiled_core)
