# Parquet and Arrow files are read by Arrow C++ from Apache's pyarrow wheel. Without it, all else builds and works.
file(GLOB parquet_library CONFIGURE_DEPENDS
     ${PROJECT_SOURCE_DIR}/.deps/venv/lib/python3*/site-packages/pyarrow/libparquet.so.*)
if(NOT parquet_library)
  message(WARNING "pyarrow is not in .deps/venv, so Parquet and Arrow files will be refused.")
  return()
endif()
list(GET parquet_library 0 parquet_library)
file(REAL_PATH ${parquet_library} parquet_library)
cmake_path(GET parquet_library PARENT_PATH pyarrow)
string(REPLACE libparquet.so libarrow.so arrow_library ${parquet_library})

add_library(trainyard-arrow MODULE module.cpp)
set_target_properties(trainyard-arrow PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_include_directories(trainyard-arrow PRIVATE ${PROJECT_BINARY_DIR}/include/data_io)
target_include_directories(trainyard-arrow SYSTEM PRIVATE ${pyarrow}/include)
target_link_libraries(trainyard-arrow PRIVATE ${parquet_library} ${arrow_library})
add_dependencies(trainyard_data_io trainyard-arrow)
trainyard_link_beside_programs(pyarrow ${pyarrow})
