trainyard_module(recipe
  SOURCES reference.cpp settings.cpp step_ranges.cpp table.cpp values.cpp yaml.cpp
  PUBLIC trainyard::base
  PRIVATE yaml-cpp
  PRECOMPILED core)
