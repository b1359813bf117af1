#include "libraries/libtorch.h"
#include "module.h"
#include "terminal/report.h"

int main(int argc, char** argv) {
  namespace engine = trainyard::engine;
  try {
    if (const std::optional<engine::Arguments> arguments = engine::parse_arguments(argc, argv)) {
      void* entry = trainyard::load_engine(trainyard::find_libtorch());
      reinterpret_cast<decltype(&engine::trainyard_run_engine)>(entry)(*arguments);
    }
    return 0;
  } catch (const std::exception& error) {
    return trainyard::report_error(error);
  }
}
