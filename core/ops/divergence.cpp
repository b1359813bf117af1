#include "ops/divergence.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <limits>

#include "kernels/autograd.h"

namespace trainyard {
namespace {

/// Each row's loss and forward KL, and the loss's gradient in the student's logits.
struct Terms {
  Tensor losses;
  Tensor forward_kl;
  Tensor gradient;
};

/// Takes the teacher's and the student's log-probabilities, and overwrites them. Two more tensors of their size exist
/// at once, besides one temporary.
Terms compare(const Tensor& log_p, const Tensor& log_q, double beta) {
  const Tensor p = log_p.exp();
  const Tensor q = log_q.exp();
  const Tensor forward_kl = log_p.sub(log_q).mul_(p).sum(1);
  if (beta == 0) return {forward_kl, forward_kl, q.sub_(p)};

  Tensor teacher_kl = forward_kl.new_zeros(forward_kl.sizes());
  if (beta == 1) {
    log_q.sub_(log_p);
  } else {
    // Where the mixture underflows, so do both of the factors that its logarithm meets.
    const Tensor log_m = q.lerp(p, beta).clamp_min_(std::numeric_limits<float>::min()).log_();
    teacher_kl = log_p.sub_(log_m).mul_(p).sum(1);
    log_q.sub_(log_m);
  }
  const Tensor student_kl = log_q.mul_(q).sum(1);
  const Tensor gradient = log_q.addcmul_(q, student_kl.unsqueeze(1), -1);
  if (beta == 1) return {student_kl, forward_kl, gradient};
  return {student_kl.lerp(teacher_kl, beta), forward_kl, gradient.mul_(1 - beta)};
}

Divergence chunk_divergence(const HeadInput& student, const HeadInput& teacher, const Tensor& targets, double beta,
                            std::optional<double> gradient_scale) {
  const HeadWeights& head = student.head;
  const std::int64_t width = head.weight.value.size(0);
  const std::int64_t columns = std::min(width, teacher.head.weight.value.size(0));
  const Tensor log_p = head_logits(teacher.hidden, teacher.head).narrow(1, 0, columns).log_softmax(1);
  const Tensor logits = head_logits(student.hidden, head).narrow(1, 0, columns);
  const Tensor correct = logits.gather(1, targets.unsqueeze(1)).squeeze(1).eq(logits.amax(1));
  const Terms terms = compare(log_p, logits.log_softmax(1), beta);
  if (!gradient_scale) return {terms.losses, terms.forward_kl, correct};

  if (head.softcap > 0) terms.gradient.mul_(logits.div_(head.softcap).square_().neg_().add_(1));
  // Each row is aligned to a cache line.
  constexpr std::int64_t kLine = 64;
  const Tensor gradient = at::zeros({logits.size(0), chunk_count(width, kLine) * kLine}, student.hidden.options());
  gradient.narrow(1, 0, columns).copy_(terms.gradient.mul_(*gradient_scale * head.scale));
  return {terms.losses, terms.forward_kl, correct, head_backward(gradient.narrow(1, 0, width), student.hidden, head)};
}

}  // namespace

Divergence head_divergence(const HeadInput& student, const HeadInput& teacher, const Tensor& targets, double beta,
                           std::optional<double> gradient_scale, std::int64_t chunk_rows) {
  const std::int64_t chunks = chunk_count(targets.size(0), chunk_rows);
  const Tensors student_chunks = student.hidden.detach().chunk(chunks);
  const Tensors teacher_chunks = teacher.hidden.chunk(chunks);
  const Tensors target_chunks = targets.chunk(chunks);
  std::vector<Divergence> parts;
  parts.reserve(target_chunks.size());
  for (std::size_t i = 0; i < target_chunks.size(); ++i) {
    parts.push_back(chunk_divergence({student_chunks[i], student.head}, {teacher_chunks[i], teacher.head},
                                     target_chunks[i], beta, gradient_scale));
  }
  const auto join = [&](Tensor Divergence::* member) {
    Tensors all(parts.size());
    std::ranges::transform(parts, all.begin(), member);
    return at::cat(all);
  };
  return {join(&Divergence::losses), join(&Divergence::forward_kl), join(&Divergence::correct),
          gradient_scale ? join(&Divergence::hidden_gradient) : Tensor()};
}

}  // namespace trainyard
