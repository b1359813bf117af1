trainyard_module(gguf
  SOURCES architecture.cpp chat_frames.cpp go_template.cpp header.cpp modelfile.cpp pipeline.cpp vocabulary.cpp
  PUBLIC trainyard::plan
  PRECOMPILED core)
