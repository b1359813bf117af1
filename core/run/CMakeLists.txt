trainyard_module(run
  SOURCES causes.cpp checkpoints.cpp control.cpp journal.cpp known_runs.cpp launch.cpp manifest.cpp node.cpp
          node_link.cpp ranks.cpp records.cpp request.cpp run_folder.cpp run_lock.cpp run_reader.cpp run_writer.cpp
          spread.cpp stop_signals.cpp supervisor.cpp verdict.cpp verify.cpp
  PUBLIC trainyard::plan
  PRECOMPILED core)
