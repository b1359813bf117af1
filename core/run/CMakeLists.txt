trainyard_module(run
  SOURCES checkpoints.cpp control.cpp journal.cpp known_runs.cpp launch.cpp manifest.cpp ranks.cpp records.cpp
          run_folder.cpp run_lock.cpp run_reader.cpp run_writer.cpp supervisor.cpp
  PUBLIC trainyard::plan
  PRECOMPILED core)
