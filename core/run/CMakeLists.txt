trainyard_module(run
  SOURCES placeholder.cpp
  PUBLIC trainyard::plan
  PRECOMPILED core)
