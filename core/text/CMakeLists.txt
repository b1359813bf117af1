trainyard_module(text
  SOURCES placeholder.cpp
  PUBLIC trainyard::base
  PRECOMPILED core)
