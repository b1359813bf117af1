# Compiler flags, and the tools that keep a rebuild short.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

# Designated initializers that leave members at their defaults are the house style.
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -pthread)
add_link_options(-pthread)
# Qt needs it, and programs must be compiled like libraries to share their precompiled headers.
add_compile_options(-fPIC)

option(TRAINYARD_FUZZ "Build for libFuzzer, with Clang and its sanitizers" OFF)
if(TRAINYARD_FUZZ)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only")
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
  add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all -Wno-error)
  add_link_options(-fsanitize=address,undefined)
endif()

set(TRAINYARD_SANITIZE "" CACHE STRING "Sanitizers for all but the engine, which is then taken from build/bin")
if(TRAINYARD_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1")
  # Instrumented code draws false warnings from GCC.
  add_compile_options(-fsanitize=${TRAINYARD_SANITIZE} -fno-sanitize-recover=all -Wno-error)
  add_link_options(-fsanitize=${TRAINYARD_SANITIZE})
endif()

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM)
  # Relative paths let another clone of the project hit the same cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE_PROGRAM})
endif()

find_program(MOLD_PROGRAM mold)
if(MOLD_PROGRAM)
  add_link_options(-fuse-ld=mold)
endif()
