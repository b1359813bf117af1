trainyard_module(recipe
  SOURCES placeholder.cpp
  PUBLIC trainyard::base
  PRECOMPILED core)
