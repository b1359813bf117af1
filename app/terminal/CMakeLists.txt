trainyard_module(terminal
  SOURCES escaping.cpp examples.cpp progress_line.cpp report.cpp streams.cpp
  PUBLIC trainyard::base
  PRECOMPILED core)
