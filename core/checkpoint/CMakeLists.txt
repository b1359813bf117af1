trainyard_module(checkpoint
  SOURCES export.cpp export_audio.cpp export_check.cpp export_description.cpp
          export_draft.cpp export_fold.cpp export_gguf.cpp export_hf.cpp export_numbers.cpp
          export_peft.cpp pieces.cpp saved_model.cpp snapshot.cpp tensor_files.cpp weight_source.cpp
  PUBLIC trainyard::parallel trainyard::run
  PRIVATE trainyard::gguf
  PRECOMPILED torch)
