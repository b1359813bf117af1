trainyard_module(base
  SOURCES backend.cpp disk.cpp encoding.cpp files.cpp hash.cpp json.cpp memory_limits.cpp network.cpp slurm.cpp
          system.cpp user_folders.cpp wording.cpp
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::UTF8PROC PkgConfig::XXHASH ${CMAKE_DL_LIBS}
  PRECOMPILED core)
