trainyard_tests(plan
  SOURCES objective_plans_test.cpp teacher_source_test.cpp
          actions_test.cpp device_choice_test.cpp families_test.cpp fit_test.cpp job_test.cpp layout_search_test.cpp
          layout_test.cpp pipeline_test.cpp planner_test.cpp plans.cpp
  LINK trainyard::job trainyard::recipe_yaml
  PRECOMPILED tests)
