trainyard_module(infer
  SOURCES generate.cpp
  PUBLIC trainyard::parallel
  PRECOMPILED torch)
