trainyard_module(terminal SOURCES examples.cpp progress_line.cpp report.cpp PUBLIC trainyard::base PRECOMPILED core)
