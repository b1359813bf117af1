trainyard_module(parallel
  SOURCES chunks.cpp executor.cpp group.cpp link_check.cpp mesh.cpp pool.cpp rank_place.cpp timeline.cpp
  PUBLIC trainyard::models
  PRECOMPILED torch)
