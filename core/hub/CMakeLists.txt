trainyard_module(hub
  SOURCES placeholder.cpp
  PUBLIC trainyard::base
  PRECOMPILED core)
