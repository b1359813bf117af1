trainyard_module(infer
  SOURCES classify.cpp conversation.cpp generate.cpp reply_text.cpp sampling.cpp transcribe.cpp
  PUBLIC trainyard::parallel
  PRECOMPILED torch)
