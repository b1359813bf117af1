trainyard_tests(data
  SOURCES cache_test.cpp columns_test.cpp dataset_test.cpp image_test.cpp prompt_file_test.cpp readers_test.cpp
          replies_test.cpp rows_test.cpp sources_test.cpp speech_test.cpp steps_test.cpp
  LINK trainyard::modalities Qt6::Gui ZLIB::ZLIB)
