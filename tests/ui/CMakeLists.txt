trainyard_tests(ui
  SOURCES driver.cpp main.cpp models_test.cpp new_page_test.cpp run_test.cpp
  LINK trainyard::ui
  DEPENDS trainyard trainyard-engine)

target_sources(ui_tests PRIVATE dashboard_test.cpp desktop.cpp made_runs.cpp series_test.cpp)
target_link_libraries(ui_tests PRIVATE Qt6::DBus)
target_sources(ui_tests PRIVATE checkpoints_test.cpp queue_test.cpp results.cpp try_test.cpp)
target_sources(ui_tests PRIVATE data_tab_test.cpp recipe_draft_test.cpp)
