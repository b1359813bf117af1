add_executable(trainyard-gui main.cpp)
target_link_libraries(trainyard-gui PRIVATE trainyard::terminal trainyard::ui)
trainyard_link_beside_programs(configs ${PROJECT_SOURCE_DIR}/configs)
