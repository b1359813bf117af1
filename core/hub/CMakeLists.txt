trainyard_module(hub
  SOURCES
    cached_model.cpp
    digest.cpp
    environment.cpp
    http.cpp
    hub_name.cpp
    model_folder.cpp
    pickle.cpp
    remote_model.cpp
    retries.cpp
    safetensors.cpp
    stored_tensor.cpp
    tensor_reader.cpp
    torch_file.cpp
    zip.cpp
  PUBLIC trainyard::base
  PRIVATE CURL::libcurl OpenSSL::Crypto
  PRECOMPILED core)
