trainyard_module(parallel
  SOURCES chunks.cpp executor.cpp group.cpp mesh.cpp rank_place.cpp
  PUBLIC trainyard::models
  PRECOMPILED torch)
