trainyard_module(gguf
  SOURCES architecture.cpp header.cpp modelfile.cpp pipeline.cpp vocabulary.cpp
  PUBLIC trainyard::plan
  PRECOMPILED core)
