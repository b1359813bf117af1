trainyard_module(support SOURCES registry.cpp scratch.cpp PUBLIC trainyard::base Qt6::Test)
target_compile_options(trainyard_support PRIVATE -O0)
