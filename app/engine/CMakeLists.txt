trainyard_link_beside_programs(torch ${torch_root})
if(TRAINYARD_SANITIZE)
  add_custom_target(trainyard-engine)
  foreach(part trainyard-engine trainyard-engine.so)
    trainyard_link_beside_programs(${part} ${PROJECT_SOURCE_DIR}/build/bin/${part})
  endforeach()
  return()
endif()

# The program only reads its arguments and finds LibTorch, so that it can say in words what is wrong with either.
add_executable(trainyard-engine arguments.cpp main.cpp)
# CLI11 is slow to optimise and runs once.
target_compile_options(trainyard-engine PRIVATE -O0)
target_link_libraries(trainyard-engine PRIVATE CLI11::CLI11 trainyard::libraries trainyard::terminal)
add_dependencies(trainyard-engine trainyard_engine_module)

add_library(trainyard_engine_module MODULE
  chat_command.cpp chat_requests.cpp classify_command.cpp export_command.cpp failure.cpp generate_command.cpp
  link_test_command.cpp module.cpp open_model.cpp predict_command.cpp predict_output.cpp rank_command.cpp
  text_generation.cpp transcribe_command.cpp)
set_target_properties(trainyard_engine_module PROPERTIES OUTPUT_NAME trainyard-engine PREFIX "" DEFINE_SYMBOL ""
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_link_libraries(trainyard_engine_module PRIVATE trainyard::core trainyard::export trainyard::terminal trainyard::train)
# As in a program, its own calls are direct and none is left unresolved.
target_link_options(trainyard_engine_module PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)
target_precompile_headers(trainyard_engine_module REUSE_FROM precompiled_torch)
