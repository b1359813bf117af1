cmake_minimum_required(VERSION 3.25)
project(Trainyard VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Toolchain)
include(Dependencies)
include(LibTorch)
include(Modules)

add_subdirectory(core)
add_subdirectory(ui)
add_subdirectory(app)
if(NOT TRAINYARD_SANITIZE)
  add_subdirectory(packaging)
endif()

enable_testing()
add_subdirectory(tests)
