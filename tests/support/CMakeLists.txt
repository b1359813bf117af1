trainyard_module(support FOLDER . SOURCES registry.cpp scratch.cpp USES base PUBLIC Qt6::Test)
target_compile_options(trainyard_support PRIVATE -O0)

# Compiled always, so that it keeps compiling.
add_library(unshared_clone OBJECT unshared_clone.cpp)
if(TRAINYARD_SANITIZE STREQUAL thread)
  target_link_libraries(trainyard_support INTERFACE $<TARGET_OBJECTS:unshared_clone>)
  add_dependencies(trainyard_support unshared_clone)
endif()

add_library(faults MODULE faults.cpp)
add_library(broken_machine MODULE broken_machine.cpp)
set_target_properties(faults broken_machine PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
