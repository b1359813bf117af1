trainyard_module(libraries
  SOURCES arrow.cpp fetch.cpp libtorch.cpp loading.cpp search.cpp
  PUBLIC trainyard::base
  PRECOMPILED core)

file(STRINGS ${PROJECT_SOURCE_DIR}/packaging/requirements.txt pyarrow_requirement REGEX "^pyarrow==")
string(REPLACE "pyarrow==" "" pyarrow_version ${pyarrow_requirement})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/packaging/requirements.txt)
configure_file(built_with.h.in ${CMAKE_CURRENT_BINARY_DIR}/generated/built_with.h)
target_include_directories(trainyard_libraries PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/generated)
