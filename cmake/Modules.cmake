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

# The static library trainyard::NAME, from the current folder. Its headers are included as "NAME/header.h", and only
# by targets that link it: the include path holds a link to this folder and not to its siblings.
function(trainyard_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PRECOMPILED" "SOURCES;PUBLIC;PRIVATE")
  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/${name} SYMBOLIC)

  add_library(trainyard_${name} STATIC ${arg_SOURCES})
  add_library(trainyard::${name} ALIAS trainyard_${name})
  target_include_directories(trainyard_${name} PUBLIC ${include_root})
  target_link_libraries(trainyard_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  if(arg_PRECOMPILED)
    target_precompile_headers(trainyard_${name} REUSE_FROM precompiled_${arg_PRECOMPILED})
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
  set(variables QT_QPA_PLATFORM=offscreen QTEST_FUNCTION_TIMEOUT=${seconds}000 TRAINYARD_SOURCE_DIR=${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${seconds} ENVIRONMENT "${variables}")
endfunction()
