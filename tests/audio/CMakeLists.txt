# What tests/parity/test_audio.py and test_speech_data.py compare with their references.
add_executable(audio_probe probe.cpp)
set_target_properties(audio_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_compile_options(audio_probe PRIVATE -O0)
target_link_libraries(audio_probe PRIVATE trainyard::modalities)
# Arrow's module is looked for beside the program.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
foreach(name trainyard-arrow.so pyarrow)
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name} ${PROJECT_BINARY_DIR}/tests/bin/${name} SYMBOLIC)
endforeach()
