add_executable(trainyard-gui main.cpp)
target_link_libraries(trainyard-gui PRIVATE trainyard::ui)
