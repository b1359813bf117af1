trainyard_module(plan
  SOURCES placeholder.cpp
  PUBLIC trainyard::data trainyard::hub
  PRECOMPILED core)
