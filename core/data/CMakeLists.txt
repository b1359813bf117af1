trainyard_module(data
  SOURCES data_files.cpp dataset.cpp encoding.cpp fields.cpp order.cpp packing.cpp row_encoder.cpp row_report.cpp
          row_shapes.cpp rows.cpp sample_store.cpp step_stream.cpp
  PUBLIC trainyard::recipe trainyard::text
  PRIVATE PkgConfig::UTF8PROC
  PRECOMPILED core)
