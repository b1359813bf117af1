trainyard_module(train
  SOURCES bad_samples.cpp learner.cpp reporter.cpp saver.cpp start_checks.cpp trainer.cpp verify.cpp
  PUBLIC trainyard::checkpoint trainyard::optim
  PRIVATE trainyard::infer
  PRECOMPILED torch)
