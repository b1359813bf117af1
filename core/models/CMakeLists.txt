trainyard_module(models
  SOURCES audio_blocks.cpp batch.cpp block.cpp conv_net_blocks.cpp decoder_blocks.cpp
  PUBLIC trainyard::ops trainyard::plan
  PRECOMPILED torch)
