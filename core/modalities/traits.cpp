#include "modalities/traits.h"

#include <stdexcept>

#include "modalities/image/traits.h"
#include "modalities/speech/traits.h"
#include "modalities/text/traits.h"

namespace trainyard {

const ModalityTraits& traits_of(Task task) {
  switch (task) {
      // clang-format off
    case Task::kSft: return kSftTraits;
    case Task::kPretrain: return kPretrainTraits;
    case Task::kImage: return kImageTraits;
    case Task::kSpeech: return kSpeechTraits;
    case Task::kDpo: return kDpoTraits;
    case Task::kOrpo: return kOrpoTraits;
    case Task::kSimpo: return kSimpoTraits;
    case Task::kKto: return kKtoTraits;
    case Task::kDistill: return kDistillTraits;
    case Task::kGrpo: return kGrpoTraits;
      // clang-format on
  }
  throw std::logic_error("Unknown task.");
}

}  // namespace trainyard
