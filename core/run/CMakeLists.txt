trainyard_module(run
  SOURCES automatic_values.cpp causes.cpp changed_inputs.cpp changes.cpp checkpoint_care.cpp checkpoint_shelf.cpp
          checkpoint_tensors.cpp checkpoints.cpp control.cpp data_record.cpp detach.cpp doctor_machine.cpp
          doctor_ranks.cpp errand.cpp event_file.cpp heartbeats.cpp journal.cpp known_runs.cpp launch.cpp loss_watch.cpp
          manifest.cpp metrics_tail.cpp new_folder.cpp node.cpp node_link.cpp queue.cpp queue_runner.cpp queue_turns.cpp
          ranks.cpp records.cpp request.cpp restarts.cpp resume_point.cpp run_folder.cpp
          run_lock.cpp run_reader.cpp run_writer.cpp sample_log.cpp spread.cpp stop_signals.cpp supervisor.cpp tails.cpp
          tensorboard.cpp verdict.cpp verify.cpp
  PUBLIC trainyard::libraries trainyard::plan
  PRIVATE simdjson::simdjson
  PRECOMPILED core)
