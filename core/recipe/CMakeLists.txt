trainyard_module(recipe
  SOURCES deepspeed.cpp deepspeed_config.cpp deepspeed_keys.cpp hjson.cpp mooer_config.cpp moved_run.cpp
          python_fields.cpp python_lines.cpp reference.cpp settings.cpp step_ranges.cpp table.cpp values.cpp yaml.cpp
          yaml_document.cpp yaml_edit.cpp yaml_outline.cpp
  PUBLIC trainyard::base
  PRIVATE yaml-cpp
  PRECOMPILED core)
