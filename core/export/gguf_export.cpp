#include <ATen/ops/full.h>
#include <c10/util/accumulate.h>
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <ranges>

#include "base/error.h"
#include "export/export.h"
#include "export/gguf/architecture.h"
#include "export/gguf/modelfile.h"
#include "export/gguf_layout.h"
#include "export/merge_lora.h"

// Exports a model as a GGUF file, with an Ollama Modelfile.

namespace trainyard {
namespace {

/// The version of ggml's quantized block formats.
constexpr std::int64_t kQuantizationVersion = 2;

/// fp32, with room for the rounding of exp and of the logarithm that undoes it.
const Dtype& fp32_through_exp() {
  static const Dtype kDtype = [] {
    Dtype dtype = find_dtype("fp32");
    dtype.relative_error = dtype.absolute_error = 0x1p-21;
    return dtype;
  }();
  return kDtype;
}

/// A tensor of the file.
struct GgufTensor {
  gguf::TensorMapping mapping;
  const Dtype* dtype = nullptr;
  std::vector<std::int64_t> shape;
  std::int64_t offset = 0;  ///< From the end of the header.

  [[nodiscard]] std::int64_t bytes(std::int64_t rows) const {
    return dtype->bytes(rows * c10::multiply_integers(shape.begin() + 1, shape.end()));
  }
};

class GgufExporter final : public Exporter {
 public:
  GgufExporter(const ExportJob& job, const ModelWeights& merged, gguf::Layout layout)
      : job_(job),
        file_name_(names_gguf_file(job.target) ? job.target.filename().string() : "model.gguf"),
        contents_{.model = gguf::folded(merged, layout)},
        constants_(std::move(layout.constants)),
        notices_(std::move(layout.notices)) {
    gguf::Header& header = layout.header;
    header.set_text("general.type", "model");
    header.set_size("general.file_type", job.dtype.gguf_file_type);
    header.set_size("general.quantization_version", kQuantizationVersion);

    const TextFormat& text = job.model.source.text();
    const gguf::TokenizerExport use{
        .format = text,
        .rows = contents_.model.spec.decoder().vocab_size,
        .chats = job.model.chats(),
        .stop_tokens = job.model.stop_tokens(),
        .model_name = (names_gguf_file(job.target) ? job.target.stem() : job.target.filename()).string()};
    const std::string bos_text = gguf::describe_vocabulary(use, header, notices_);
    modelfile_ = gguf::ollama_modelfile(file_name_, use, bos_text, job.model.source.generation_config, notices_);
    if (const std::optional<Checkpoint>& checkpoint = job.model.checkpoint) {
      header.set_size("trainyard.step", checkpoint->position.step);
      modelfile_ += fmt::format("# Trained to step {}.\n", checkpoint->position.step);
    }
    declare_tensors(std::move(layout.tensors), header);
    header_ = header.bytes();
  }

  [[nodiscard]] const ExportContents& contents() const override { return contents_; }
  [[nodiscard]] std::vector<std::string> notices() const override { return notices_; }

  void write(const fs::path& folder) const override {
    File file = File::create(folder / file_name_);
    file.write(preamble());
    Progress done{.task = "Writing " + file_name_, .total = contents_.bytes(), .counts_bytes = true};
    for (const GgufTensor& each : stored_) {
      const gguf::TensorMapping& mapping = each.mapping;
      for (const Range rows : pieces(mapping)) {
        const Tensor values = gguf::to_file(contents_.model.rows(mapping.tensor, rows), mapping);
        encode_tensor(mapping.name, values, *each.dtype, [&](std::span<const std::byte> bytes) {
          file.write(bytes);
          done.done += std::ssize(bytes);
          if (job_.progress) job_.progress(done);
        });
      }
      file.write(gguf::padding_after(each.bytes(each.shape.front())));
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
    if (found != expected) throw FileError(file_name_, "The header differs from what was written.");
    return {contents_.model.spec, [this, file](TensorId tensor, Range rows) { return read_rows(*file, tensor, rows); }};
  }

 private:
  [[nodiscard]] const TensorSpec& spec_of(TensorId tensor) const { return contents_.model.spec.tensors[tensor]; }

  [[nodiscard]] std::vector<Range> pieces(const gguf::TensorMapping& mapping) const {
    const TensorSpec& spec = spec_of(mapping.tensor);
    if (gguf::keeps_rows(spec, mapping)) return contents_.model.pieces(mapping.tensor);
    return {{0, spec.shape.front()}};
  }

  /// The header and the constants, which precede the model's tensors.
  [[nodiscard]] std::string preamble() const {
    std::string bytes = header_;
    for (const gguf::ConstantTensor& constant : constants_) {
      for (const std::byte byte : std::as_bytes(std::span(constant.values))) bytes += static_cast<char>(byte);
      bytes += gguf::padding_after(std::ssize(bytes));
    }
    return bytes;
  }

  void declare_tensors(std::vector<gguf::TensorMapping> mappings, gguf::Header& header) {
    const Dtype& fp32 = find_dtype("fp32");
    for (const gguf::ConstantTensor& constant : constants_) {
      const std::int64_t size = std::ssize(constant.values);
      header.add_tensor(constant.name, std::vector{size}, fp32.in_gguf, fp32.bytes(size));
    }
    std::int64_t fp16_fallbacks = 0;
    for (gguf::TensorMapping& mapping : mappings) {
      std::vector<std::int64_t> shape = gguf::stored_shape(spec_of(mapping.tensor), mapping);
      const Dtype* dtype = mapping.negative_exp ? &fp32_through_exp() : mapping.stays_fp32 ? &fp32 : &job_.dtype;
      if (shape.back() % dtype->block_elements != 0) {
        dtype = &find_dtype("fp16");
        ++fp16_fallbacks;
      }
      if (std::ranges::count(contents_.tensors, mapping.tensor, &ExportedTensor::tensor) == 0) {
        contents_.tensors.push_back({mapping.tensor, mapping.name, dtype});
      }
      GgufTensor& stored = stored_.emplace_back(GgufTensor{std::move(mapping), dtype, shape});
      if (stored.mapping.squeezed) shape.erase(shape.end() - 2);
      stored.offset = header.add_tensor(stored.mapping.name, shape, dtype->in_gguf, stored.bytes(stored.shape.front()));
    }
    if (fp16_fallbacks > 0) {
      notices_.push_back(
          fmt::format("{} matrices are stored in fp16, since {} needs a row length that is a multiple of {}.",
                      fp16_fallbacks, job_.dtype.name, job_.dtype.block_elements));
    }
  }

  [[nodiscard]] Tensor read_stored(const File& file, const GgufTensor& stored, Range rows) const {
    std::vector<std::int64_t> shape = stored.shape;
    shape.front() = rows.size();
    const std::int64_t start = std::ssize(header_) + stored.offset + stored.bytes(rows.begin);
    const auto read = [&](std::int64_t offset, std::span<std::byte> bytes) { file.read_at(start + offset, bytes); };
    return decode_tensor(c10::multiply_integers(shape), *stored.dtype, read).view(shape);
  }

  [[nodiscard]] Tensor read_rows(const File& file, TensorId tensor, Range rows) const {
    const auto holds = [&](const GgufTensor& stored) { return stored.mapping.tensor == tensor; };
    const auto first = std::ranges::find_if(stored_, holds);
    if (first == stored_.end()) throw FileError(file_name_, "It lacks " + spec_of(tensor).name + ".");
    std::vector<std::int64_t> shape = spec_of(tensor).shape;
    const bool keeps_rows = gguf::keeps_rows(spec_of(tensor), first->mapping);
    if (keeps_rows) shape.front() = rows.size();
    // An entry that the file does not hold stays NaN, and fails the comparison.
    const Tensor values = at::full(shape, std::numeric_limits<float>::quiet_NaN(), at::kFloat);
    for (const GgufTensor& stored : stored_ | std::views::filter(holds)) {
      const Range stored_rows = keeps_rows ? rows : Range{0, stored.shape.front()};
      gguf::copy_from_file(read_stored(file, stored, stored_rows), stored.mapping, values);
    }
    return keeps_rows ? values : values.narrow(0, rows.begin, rows.size());
  }

  const ExportJob& job_;
  std::string file_name_;
  ExportContents contents_;
  std::vector<gguf::ConstantTensor> constants_;
  std::vector<std::string> notices_;
  std::vector<GgufTensor> stored_;  ///< In the file's order.
  std::string header_;
  std::string modelfile_;
};

}  // namespace

bool names_gguf_file(const fs::path& target) { return target.extension() == ".gguf" || target.extension() == ".GGUF"; }

std::unique_ptr<Exporter> gguf_exporter(const ExportJob& job) {
  const ModelWeights merged = for_transformers(merge_lora(job)).weights;
  return std::make_unique<GgufExporter>(job, merged, gguf::describe_architecture(merged.spec));
}

}  // namespace trainyard
