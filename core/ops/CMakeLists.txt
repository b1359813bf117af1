trainyard_module(ops
  SOURCES attention.cpp autograd.cpp convolution.cpp cross_entropy.cpp elementwise.cpp linear.cpp norm.cpp product.cpp
  PUBLIC trainyard::device
  PRECOMPILED torch)
