trainyard_module(data
  SOURCES class_folders.cpp data_files.cpp dataset.cpp encoding.cpp fields.cpp idx.cpp image_loader.cpp
          image_samples.cpp order.cpp packing.cpp paths.cpp picture_inputs.cpp pictures.cpp row_encoder.cpp
          row_report.cpp row_shapes.cpp rows.cpp step_stream.cpp text_loader.cpp text_samples.cpp
  PUBLIC trainyard::recipe trainyard::text
  PRIVATE PkgConfig::STB PkgConfig::UTF8PROC ZLIB::ZLIB
  PRECOMPILED core)
