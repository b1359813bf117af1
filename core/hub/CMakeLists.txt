trainyard_module(hub
  SOURCES cached_model.cpp environment.cpp http.cpp model_folder.cpp remote_model.cpp safetensors.cpp
  PUBLIC trainyard::base
  PRIVATE CURL::libcurl
  PRECOMPILED core)
