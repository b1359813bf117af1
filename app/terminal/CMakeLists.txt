trainyard_module(terminal SOURCES progress_line.cpp PUBLIC trainyard::base PRECOMPILED core)
