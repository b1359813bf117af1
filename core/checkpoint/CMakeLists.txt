trainyard_module(checkpoint
  SOURCES export.cpp pieces.cpp saved_model.cpp snapshot.cpp tensor_files.cpp weight_source.cpp
  PUBLIC trainyard::parallel trainyard::run
  PRECOMPILED torch)
