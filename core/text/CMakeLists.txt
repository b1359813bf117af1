# The built-in chat templates are compiled in, so that the programs need no files beside them.
set(template_rows "")
foreach(name alpaca chatml llama2 qwen)
  set(template_file ${PROJECT_SOURCE_DIR}/resources/templates/${name}.jinja)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${template_file})
  file(READ ${template_file} source)
  string(APPEND template_rows "      {\"${name}\", R\"jinja(${source})jinja\"},\n")
endforeach()
configure_file(built_in_templates.cpp.in built_in_templates.cpp @ONLY)

target_sources(trainyard_text PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/built_in_templates.cpp)
