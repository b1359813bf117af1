# What tests/parity/test_audio.py and test_speech_data.py compare with their references.
add_executable(audio_probe probe.cpp)
set_target_properties(audio_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_compile_options(audio_probe PRIVATE -O0)
target_link_libraries(audio_probe PRIVATE trainyard::data)
