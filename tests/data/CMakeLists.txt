trainyard_tests(data
  SOURCES dataset_test.cpp image_test.cpp steps_test.cpp
  LINK trainyard::data Qt6::Gui ZLIB::ZLIB)
