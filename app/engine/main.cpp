#include "libraries/libtorch.h"
#include "module.h"
#include "terminal/report.h"
#include "terminal/streams.h"

int main(int argc, char** argv) {
  namespace engine = trainyard::engine;
  trainyard::escape_standard_streams();
  trainyard::keep_redirected_output_exact();
  try {
    if (const std::optional<engine::Arguments> arguments = engine::parse_arguments(argc, argv)) {
      void* entry = trainyard::load_engine(trainyard::find_libtorch());
      reinterpret_cast<decltype(&engine::trainyard_run_engine)>(entry)(*arguments);
    }
    trainyard::finish_output();
    return 0;
  } catch (const std::exception& error) {
    return trainyard::report_error(error);
  }
}
