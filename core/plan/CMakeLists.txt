trainyard_module(plan
  SOURCES
    actions.cpp
    base_weights.cpp
    block_costs.cpp
    chunk_layout.cpp
    conv_net_costs.cpp
    conv_net_spec.cpp
    decoder_spec.cpp
    decoder_costs.cpp
    fit.cpp
    gathers.cpp
    hardware.cpp
    job.cpp
    job_data.cpp
    loss_scale.cpp
    memory.cpp
    model_config.cpp
    model_source.cpp
    model_spec.cpp
    plan.cpp
    residence.cpp
    schedule.cpp
    stages.cpp
    workload.cpp
    families/alexnet.cpp
    families/families.cpp
    families/gpt2.cpp
    families/llama.cpp
  PUBLIC trainyard::data trainyard::hub
  PRIVATE ${CMAKE_DL_LIBS}
  PRECOMPILED core)
