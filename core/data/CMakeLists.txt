trainyard_module(data
  SOURCES placeholder.cpp
  PUBLIC trainyard::recipe trainyard::text
  PRECOMPILED core)
