trainyard_module(optim
  SOURCES optimizer.cpp
  PUBLIC trainyard::parallel
  PRECOMPILED torch)
