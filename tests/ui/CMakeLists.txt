trainyard_tests(ui
  SOURCES driver.cpp main.cpp models_test.cpp new_page_test.cpp run_test.cpp
  LINK trainyard::ui
  DEPENDS trainyard trainyard-engine)
target_sources(ui_tests PRIVATE data_tab_test.cpp recipe_draft_test.cpp)
