# The folders of core, in the order of work. A folder includes only from those that it USES, which come before it
# (cmake/Modules.cmake). add_subdirectory() reads what is particular to one folder.

# Foundations.
trainyard_module(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json PRIVATE PkgConfig::UTF8PROC PkgConfig::XXHASH
                 ${CMAKE_DL_LIBS} PRECOMPILED core)
trainyard_module(libraries USES base PRECOMPILED core)
add_subdirectory(libraries)
trainyard_module(system USES libraries PRECOMPILED core)
trainyard_module(metrics USES base PRECOMPILED core)

# The recipe, and the rules that follow from it alone.
trainyard_module(recipe USES base PRECOMPILED core)
trainyard_module(recipe/import USES recipe PRECOMPILED core)
trainyard_module(recipe/yaml USES recipe/import PRIVATE yaml-cpp PRECOMPILED core)
trainyard_module(schedule USES metrics recipe PRECOMPILED core)

# Models' files, tokenizers and media.
trainyard_module(weights USES base PRIVATE PkgConfig::ARCHIVE PRECOMPILED core)
trainyard_module(hub USES weights PRIVATE CURL::libcurl OpenSSL::Crypto PRECOMPILED core)
trainyard_module(text USES base PRIVATE PkgConfig::UTF8PROC PRECOMPILED core)
add_subdirectory(text)
trainyard_module(text/jinja USES text PRIVATE PkgConfig::UTF8PROC PRECOMPILED core)
trainyard_module(text/tokenizer USES text PRIVATE OpenSSL::Crypto PkgConfig::PCRE2 PkgConfig::SENTENCEPIECE
                 PkgConfig::UTF8PROC PRECOMPILED core)
trainyard_module(text/chat USES text/jinja text/tokenizer PRECOMPILED core)
trainyard_module(audio USES base PRIVATE PkgConfig::SNDFILE PkgConfig::SOXR PkgConfig::UTF8PROC)
add_subdirectory(audio)
trainyard_module(image USES base PRIVATE PkgConfig::STB PRECOMPILED core)

# A model as names and shapes.
trainyard_module(model USES audio image recipe PRECOMPILED core)
trainyard_module(model/parts USES model system PRECOMPILED core)
trainyard_module(model/costs USES model/parts PRECOMPILED core)
trainyard_module(model/families USES model/parts PRECOMPILED core)

# From users' files to samples and steps.
trainyard_module(data/io USES libraries recipe PRIVATE PkgConfig::ZSTD ZLIB::ZLIB PRECOMPILED core)
add_subdirectory(data/io)
add_subdirectory(data/arrow)
trainyard_module(data/cache USES base PRECOMPILED core)
trainyard_module(data USES data/io text PRECOMPILED core)
trainyard_module(modalities/common USES data model text/chat PRIVATE PkgConfig::XXHASH PRECOMPILED core)
trainyard_module(modalities/text/fields USES data/io text/chat PRIVATE PkgConfig::UTF8PROC PRECOMPILED core)
trainyard_module(modalities/text USES data/cache modalities/common modalities/text/fields PRECOMPILED core)
trainyard_module(modalities/speech/clips USES audio data data/cache PRIVATE PkgConfig::ARCHIVE PRECOMPILED core)
trainyard_module(modalities/speech USES modalities/common modalities/speech/clips PRIVATE PkgConfig::ARCHIVE
                 PRECOMPILED core)
trainyard_module(modalities/image USES modalities/common PRECOMPILED core)
trainyard_module(modalities USES modalities/image modalities/speech modalities/text PRECOMPILED core)

# Scores, their intervals and the verdict.
trainyard_module(scoring USES audio text/tokenizer PRECOMPILED core)
add_subdirectory(scoring)
trainyard_module(verdict USES metrics scoring PRECOMPILED core)
add_subdirectory(verdict)

# From a recipe to a job that fits the machine.
trainyard_module(model/source USES hub modalities/image modalities/speech modalities/text model/families
                 PRECOMPILED core)
trainyard_module(plan USES data model/costs PRECOMPILED core)
trainyard_module(evaluation/inputs USES modalities model/source plan verdict PRECOMPILED core)
add_subdirectory(evaluation/inputs)
trainyard_module(job USES evaluation/inputs recipe/import schedule PRECOMPILED core)
trainyard_module(export/gguf USES model/families text/chat PRECOMPILED core)

# The run folder, and starting and watching runs.
trainyard_module(run USES metrics recipe/yaml PRIVATE simdjson::simdjson PRECOMPILED core)
trainyard_module(run/checkpoints USES model/source run schedule PRECOMPILED core)
trainyard_module(run/logging USES modalities run/checkpoints PRECOMPILED core)
trainyard_module(saved_model USES job run/checkpoints PRECOMPILED core)
trainyard_module(launch/ranks USES run system PRECOMPILED core)
trainyard_module(launch/prepare USES job launch/ranks run/logging PRECOMPILED core)
trainyard_module(launch/supervisor USES launch/prepare PRECOMPILED core)
trainyard_module(queue USES launch/prepare PRECOMPILED core)
trainyard_module(diagnostics USES launch/prepare PRECOMPILED core)
trainyard_module(evaluation USES launch/prepare saved_model PRECOMPILED core)
trainyard_module(audit USES evaluation PRECOMPILED core)

# All of the above, for the command line and the tests.
add_library(trainyard_core INTERFACE)
add_library(trainyard::core ALIAS trainyard_core)
target_link_libraries(trainyard_core INTERFACE trainyard::audit trainyard::diagnostics trainyard::launch_supervisor
                      trainyard::queue)

# With LibTorch: only the engine links these.
trainyard_module(device USES system SOURCES device/device.cpp device/gloo.cpp device/memory.cpp
                 device/tensor_heap.cpp PUBLIC LibTorch::torch PRECOMPILED torch)
add_subdirectory(device)
trainyard_module(kernels USES device PRECOMPILED torch)
add_subdirectory(kernels)
trainyard_module(ops USES kernels PRECOMPILED torch)
trainyard_module(nn USES data model/parts ops PRECOMPILED torch)
trainyard_module(objectives USES metrics nn PRECOMPILED torch)
trainyard_module(parallel USES objectives plan PRECOMPILED torch)
trainyard_module(optim USES parallel PRECOMPILED torch)
trainyard_module(checkpoint USES parallel saved_model PRECOMPILED torch)
trainyard_module(export USES checkpoint export/gguf PRECOMPILED torch)
trainyard_module(infer USES modalities/speech parallel PRECOMPILED torch)
trainyard_module(train USES checkpoint diagnostics evaluation infer optim run/logging PRECOMPILED torch)
