trainyard_tests(hub
  SOURCES local_hub.cpp model_folder_test.cpp safetensors_test.cpp
  LINK trainyard::hub
  PRECOMPILED tests)
