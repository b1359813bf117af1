#include "train/loop.h"

#include "schedule/learning_rate.h"
#include "train/run_control.h"
#include "train/step_timer.h"

namespace trainyard {

void train(const Job& job, const Mesh& mesh, const std::atomic<bool>& interrupted) {
  RunControl run(job, mesh, interrupted);  // Loads the model, and the latest checkpoint if there is one.
  Trainer& trainer = run.trainer();
  run.start();

  // Commands (pause, save, set, stop) are handled between steps, on all ranks together.
  while (run.handle_commands()) {
    Step step = run.next_step();
    const double lr = learning_rate(run.recipe(), trainer.position().updates, run.last_step());

    MetricsRow row;
    if (run.is_excluded(step)) {
      row = trainer.skip(step);
    } else {
      const StepTimer timer(mesh.device);
      const ReadyStep ready = run.prepare(step);     // Runs the reference or the teacher, or samples completions.
      row = trainer.forward_backward(step, ready);   // Zeroes the gradient, then accumulates it over micro-batches.
      if (!row.skipped) trainer.optimizer_step(lr);  // A non-finite gradient sets `skipped`.
      trainer.advance(step, row);
      timer.finish(row);
    }
    row.set("lr", lr);
    run.log_step(row);
    run.check_gradient(step, row);

    std::optional<MetricsRow> validation;
    if (run.validation_is_due(step)) validation = run.validate();
    run.end_step(step, row, validation);  // Saves a checkpoint if one is due.
  }
  run.finish();
}

}  // namespace trainyard
