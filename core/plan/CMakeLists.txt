trainyard_module(plan
  SOURCES
    actions.cpp
    base_weights.cpp
    block_costs.cpp
    chunk_layout.cpp
    hardware.cpp
    job.cpp
    loss_scale.cpp
    model_config.cpp
    model_source.cpp
    model_spec.cpp
    plan.cpp
    schedule.cpp
    families/families.cpp
    families/gpt2.cpp
    families/llama.cpp
  PUBLIC trainyard::data trainyard::hub
  PRIVATE ${CMAKE_DL_LIBS}
  PRECOMPILED core)
