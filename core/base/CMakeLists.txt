trainyard_module(base
  SOURCES files.cpp hash.cpp json.cpp network.cpp slurm.cpp system.cpp wording.cpp
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::XXHASH
  PRECOMPILED core)
