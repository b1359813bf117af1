trainyard_tests(recipe
  SOURCES deepspeed_test.cpp recipe_test.cpp saved_files_test.cpp yaml_edit_test.cpp
  LINK trainyard::recipe_yaml
  PRECOMPILED tests)
target_compile_definitions(recipe_tests PRIVATE SETTINGS_PAGE="${PROJECT_SOURCE_DIR}/docs/reference/settings.md")
