trainyard_tests(run
  SOURCES cli_test.cpp nodes_test.cpp run_folder_test.cpp scheduling_test.cpp slurm_test.cpp verify_test.cpp
          workspace.cpp
  LINK trainyard::core
  DEPENDS trainyard trainyard-engine
  PRECOMPILED tests)
target_compile_definitions(run_tests PRIVATE PROGRAM_FOLDER="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
