trainyard_module(infer
  SOURCES classify.cpp generate.cpp
  PUBLIC trainyard::parallel
  PRECOMPILED torch)
