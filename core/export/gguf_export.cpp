#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "export/export.h"
#include "export/gguf/architecture.h"
#include "export/gguf/modelfile.h"
#include "export/merge_lora.h"

namespace trainyard {
namespace {

/// The version of ggml's quantised blocks.
constexpr std::int64_t kQuantisationVersion = 2;

/// Turns each head's rows from `groups` runs into runs of `groups`.
Tensor regroup_heads(const Tensor& values, std::int64_t heads, std::int64_t groups) {
  return values.unflatten(0, {heads, groups, -1}).transpose(1, 2).reshape(values.sizes());
}

Tensor to_file_order(const Tensor& values, const gguf::Placement& place) {
  if (place.transposed) return values.t();
  return place.interleaved_heads > 0 ? regroup_heads(values, place.interleaved_heads, 2) : values;
}

Tensor to_model_order(const Tensor& values, const gguf::Placement& place) {
  if (place.transposed) return values.t().contiguous();
  const std::int64_t heads = place.interleaved_heads;
  return heads > 0 ? regroup_heads(values, heads, values.size(0) / heads / 2) : values;
}

class GgufExporter final : public Exporter {
 public:
  GgufExporter(const ExportJob& job, FoldedModel folded)
      : job_(job),
        file_name_(names_gguf_file(job.target) ? job.target.filename().string() : "model.gguf"),
        contents_{.model = std::move(folded.weights)} {
    gguf::Header header;
    layout_ = gguf::describe_architecture(contents_.model.spec, header, notices_);
    header.set_text("general.type", "model");
    header.set_text("general.name", (names_gguf_file(job.target) ? job.target.stem() : job.target.filename()).string());
    header.set_size("general.file_type", job.type.gguf_file_type);
    header.set_size("general.quantization_version", kQuantisationVersion);

    const TextFormat& text = job.model.source.text();
    const gguf::TextUse use{.format = text,
                            .rows = contents_.model.spec.decoder().vocabulary,
                            .chats = job.model.chats(),
                            .stop_tokens = job.model.stop_tokens()};
    const std::string added_first = gguf::describe_vocabulary(use, header, notices_);
    modelfile_ = gguf::ollama_modelfile(file_name_, use, added_first, job.model.source.generation_config, notices_);
    if (const std::optional<Checkpoint>& checkpoint = job.model.checkpoint) {
      header.set_size("trainyard.step", checkpoint->position.step);
      modelfile_ += fmt::format("# Trained to step {}.\n", checkpoint->position.step);
    }
    declare_tensors(header);
    header_ = header.bytes();
  }

  [[nodiscard]] const ExportContents& contents() const override { return contents_; }
  [[nodiscard]] std::vector<std::string> notices() const override { return notices_; }

  void write(const fs::path& folder) const override {
    File file = File::create(folder / file_name_);
    file.write(preamble());
    Progress done{.task = "Writing " + file_name_, .total = contents_.bytes(), .counts_bytes = true};
    for (std::size_t i = 0; i < contents_.tensors.size(); ++i) {
      const ExportedTensor& each = contents_.tensors[i];
      for (const Range rows : contents_.model.pieces(each.tensor)) {
        const Tensor values = to_file_order(contents_.model.rows(each.tensor, rows), layout_.tensors[i]);
        encode_numbers(each.name, values, *each.type, [&](std::span<const std::byte> bytes) {
          file.write(bytes);
          done.done += std::ssize(bytes);
          if (job_.progress) job_.progress(done);
        });
      }
      file.write(gguf::padding_after(contents_.bytes(each)));
    }
    file.sync();
    file.close();
    replace_file(folder / kModelfile, modelfile_);
  }

  [[nodiscard]] ModelWeights reload(const fs::path& folder) const override {
    const auto file = std::make_shared<const File>(File::open(folder / file_name_));
    const std::string expected = preamble();
    std::string found(expected.size(), '\0');
    file->read_at(0, std::as_writable_bytes(std::span(found)));
    if (found != expected) throw FileError(file_name_, "Its header is not what was written.");
    return {contents_.model.spec, [this, file](TensorId tensor, Range rows) { return read_rows(*file, tensor, rows); }};
  }

 private:
  [[nodiscard]] std::span<const std::byte> divisor_bytes() const {
    return std::as_bytes(std::span(layout_.frequency_divisors));
  }

  /// What comes before the model's own tensors.
  [[nodiscard]] std::string preamble() const {
    std::string bytes = header_;
    for (const std::byte byte : divisor_bytes()) bytes += static_cast<char>(byte);
    return bytes + gguf::padding_after(std::ssize(bytes));
  }

  [[nodiscard]] std::vector<std::int64_t> shape_in_file(const gguf::Placement& place) const {
    std::vector<std::int64_t> shape = contents_.model.spec.tensors[place.tensor].shape;
    if (place.transposed) std::ranges::reverse(shape);
    return shape;
  }

  void declare_tensors(gguf::Header& header) {
    if (!layout_.frequency_divisors.empty()) {
      header.add_tensor("rope_freqs.weight", std::vector{std::ssize(layout_.frequency_divisors)},
                        number_type("fp32").in_gguf, std::ssize(divisor_bytes()));
    }
    std::int64_t undivided = 0;
    for (const gguf::Placement& place : layout_.tensors) {
      const std::vector<std::int64_t> shape = shape_in_file(place);
      const NumberType* type = place.stays_fp32 ? &number_type("fp32") : &job_.type;
      if (shape.back() % type->block_elements != 0) {
        type = &number_type("fp16");
        ++undivided;
      }
      contents_.tensors.push_back({place.tensor, place.name, type});
      offsets_.push_back(
          header.add_tensor(place.name, shape, type->in_gguf, contents_.bytes(contents_.tensors.back())));
    }
    if (undivided > 0) {
      notices_.push_back(
          fmt::format("{} matrices are stored in fp16, since {} needs rows that are a multiple of {} long.", undivided,
                      job_.type.name, job_.type.block_elements));
    }
  }

  [[nodiscard]] Tensor read_rows(const File& file, TensorId tensor, Range rows) const {
    const auto i = std::ranges::find(contents_.tensors, tensor, &ExportedTensor::tensor) - contents_.tensors.begin();
    const NumberType& type = *contents_.tensors.at(i).type;
    const gguf::Placement& place = layout_.tensors[i];
    std::vector<std::int64_t> shape = shape_in_file(place);
    const std::int64_t width = contents_.model.spec.tensors[tensor].elements() / shape.front();
    // Where the file has another order, these rows are spread over all of the tensor.
    const bool is_reordered = place.transposed || place.interleaved_heads > 0;
    const Range stored = is_reordered ? Range{0, shape.front()} : rows;
    shape.front() = stored.size();
    const std::int64_t start = std::ssize(header_) + offsets_[i] + type.bytes(stored.begin * width);
    const Tensor flat =
        decode_numbers(stored.size() * width, type,
                       [&](std::int64_t offset, std::span<std::byte> bytes) { file.read_at(start + offset, bytes); });
    return to_model_order(flat.view(shape), place).narrow(0, rows.begin - stored.begin, rows.size());
  }

  const ExportJob& job_;
  std::string file_name_;
  ExportContents contents_;  ///< Its tensors, `layout_`'s and `offsets_` are in one order.
  gguf::Layout layout_;
  std::vector<std::int64_t> offsets_;
  std::string header_;
  std::string modelfile_;
  std::vector<std::string> notices_;
};

}  // namespace

bool names_gguf_file(const fs::path& target) { return target.extension() == ".gguf" || target.extension() == ".GGUF"; }

std::unique_ptr<Exporter> gguf_exporter(const ExportJob& job) {
  return std::make_unique<GgufExporter>(job, for_transformers(fold_adapters(job)));
}

}  // namespace trainyard
