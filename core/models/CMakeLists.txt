trainyard_module(models
  SOURCES batch.cpp decoder_blocks.cpp
  PUBLIC trainyard::ops trainyard::plan
  PRECOMPILED torch)
