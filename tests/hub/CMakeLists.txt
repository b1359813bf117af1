trainyard_tests(hub
  SOURCES local_hub.cpp model_folder_test.cpp safetensors_test.cpp weight_files_test.cpp
  LINK trainyard::hub
  PRECOMPILED tests)
set_property(SOURCE weight_files_test.cpp
  PROPERTY COMPILE_DEFINITIONS WEIGHT_SAMPLES="${PROJECT_SOURCE_DIR}/tests/fuzz/seeds/weights")
