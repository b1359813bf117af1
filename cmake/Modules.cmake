# How the project's libraries and tests are declared.

# A precompiled header that several targets share. `headers` are system headers only.
function(trainyard_precompiled name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;LINK;OPTIONS")
  set(stub ${PROJECT_BINARY_DIR}/precompiled/${name}.cpp)
  file(CONFIGURE OUTPUT ${stub} CONTENT "")
  add_library(precompiled_${name} OBJECT ${stub})
  target_link_libraries(precompiled_${name} PRIVATE ${arg_LINK})
  target_compile_options(precompiled_${name} PRIVATE ${arg_OPTIONS})
  target_precompile_headers(precompiled_${name} PRIVATE ${arg_HEADERS})
endfunction()

set(standard_headers
    <algorithm> <chrono> <filesystem> <fstream> <functional> <map> <memory> <optional> <span> <string> <thread>
    <unordered_map> <variant> <vector> <fmt/format.h> <nlohmann/json.hpp>)
trainyard_precompiled(core HEADERS ${standard_headers} LINK fmt::fmt nlohmann_json::nlohmann_json)
trainyard_precompiled(torch HEADERS ${standard_headers} <ATen/core/Tensor.h>
                      LINK fmt::fmt nlohmann_json::nlohmann_json LibTorch::torch)
# Qt also defines each target's own folders for QFINDTESTDATA, which would keep tests from sharing a precompiled header.
set_target_properties(Qt6::Test PROPERTIES INTERFACE_COMPILE_DEFINITIONS QT_TESTLIB_LIB)
trainyard_precompiled(tests HEADERS ${standard_headers} <QTest> OPTIONS -O0
                      LINK fmt::fmt nlohmann_json::nlohmann_json Qt6::Test)

# Makes a library of the files in one folder, without its sub-folders: trainyard::data_io from data/io.
#
# USES names the folders whose headers it includes. A library sees only its own headers and those of the folders that it
# uses, directly or not, and each of these must be declared before it. So a cycle or an include that points the wrong
# way does not build.
function(trainyard_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FOLDER;PRECOMPILED" "USES;SOURCES;PUBLIC;PRIVATE")
  if(NOT arg_FOLDER)
    set(arg_FOLDER ${name})
  endif()
  cmake_path(ABSOLUTE_PATH arg_FOLDER NORMALIZE OUTPUT_VARIABLE folder)
  file(GLOB headers CONFIGURE_DEPENDS ${folder}/*.h)
  if(NOT arg_SOURCES)
    file(GLOB arg_SOURCES CONFIGURE_DEPENDS ${folder}/*.cpp)
  endif()

  string(REPLACE / _ id ${name})
  set(include_root ${PROJECT_BINARY_DIR}/include/${id})
  file(REMOVE_RECURSE ${include_root})
  file(MAKE_DIRECTORY ${include_root}/${name})
  foreach(header ${headers})
    cmake_path(GET header FILENAME header_name)
    file(CREATE_LINK ${header} ${include_root}/${name}/${header_name} SYMBOLIC)
  endforeach()

  add_library(trainyard_${id} STATIC ${arg_SOURCES})
  add_library(trainyard::${id} ALIAS trainyard_${id})
  target_include_directories(trainyard_${id} PUBLIC ${include_root})
  foreach(used ${arg_USES})
    string(REPLACE / _ used_id ${used})
    if(NOT TARGET trainyard_${used_id})
      message(FATAL_ERROR "${name} uses ${used}, which is not declared before it. Folders use earlier folders only.")
    endif()
    target_link_libraries(trainyard_${id} PUBLIC trainyard_${used_id})
  endforeach()
  target_link_libraries(trainyard_${id} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  if(arg_PRECOMPILED)
    target_precompile_headers(trainyard_${id} REUSE_FROM precompiled_${arg_PRECOMPILED})
  endif()
endfunction()

# Lets the programs in the build folder find something where installed ones look for it: beside themselves.
function(trainyard_link_beside_programs name target)
  file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  file(CREATE_LINK ${target} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name} SYMBOLIC)
endfunction()

# The Qt Test program build/tests/bin/NAME_tests, holding every test class that SOURCES register (support/registry.h).
function(trainyard_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PRECOMPILED" "SOURCES;LINK;DEPENDS")
  add_executable(${name}_tests ${arg_SOURCES})
  set_target_properties(${name}_tests PROPERTIES AUTOMOC ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_compile_options(${name}_tests PRIVATE -O0)
  target_link_libraries(${name}_tests PRIVATE trainyard::support ${arg_LINK})
  if(arg_PRECOMPILED)
    target_precompile_headers(${name}_tests REUSE_FROM precompiled_${arg_PRECOMPILED})
  endif()
  if(arg_DEPENDS)
    add_dependencies(${name}_tests ${arg_DEPENDS})
  endif()
  add_test(NAME ${name} COMMAND ${name}_tests)
  set(seconds 900)
  if(TRAINYARD_SANITIZE)
    set(seconds 2400)
  endif()
  # After a crash, Qt Test's debugger can hang instead of printing the stack.
  set(variables QT_QPA_PLATFORM=offscreen QTEST_FUNCTION_TIMEOUT=${seconds}000 QTEST_DISABLE_STACK_DUMP=1
      TRAINYARD_SOURCE_DIR=${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${seconds} ENVIRONMENT "${variables}")
endfunction()
