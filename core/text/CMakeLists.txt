# The built-in chat templates are compiled in, so that the programs need no files beside them.
set(template_rows "")
foreach(name alpaca chatml llama2 qwen)
  set(template_file ${PROJECT_SOURCE_DIR}/resources/templates/${name}.jinja)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${template_file})
  file(READ ${template_file} source)
  string(APPEND template_rows "      {\"${name}\", R\"jinja(${source})jinja\"},\n")
endforeach()
configure_file(built_in_templates.cpp.in built_in_templates.cpp @ONLY)

trainyard_module(text
  SOURCES added_tokens.cpp base64.cpp bpe.cpp byte_vocabularies.cpp character_map.cpp chat_samples.cpp
          chat_template.cpp decoder.cpp guards.cpp model.cpp normalizer.cpp own_templates.cpp pattern.cpp
          pre_tokenizer.cpp sentencepiece_model.cpp template_traits.cpp text_format.cpp tokenizer.cpp
          tokenizer_config.cpp tokenizer_files.cpp tokenizer_version.cpp turns.cpp unicode.cpp unigram.cpp
          jinja/evaluator.cpp jinja/expression_parser.cpp jinja/filters.cpp jinja/globals.cpp jinja/lexer.cpp
          jinja/methods.cpp jinja/operators.cpp jinja/parser.cpp jinja/printing.cpp jinja/tests.cpp jinja/value.cpp
          ${CMAKE_CURRENT_BINARY_DIR}/built_in_templates.cpp
  PUBLIC trainyard::base
  PRIVATE PkgConfig::PCRE2 PkgConfig::SENTENCEPIECE PkgConfig::UTF8PROC
  PRECOMPILED core)
