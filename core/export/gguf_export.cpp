#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "export/export.h"
#include "export/gguf/architecture.h"
#include "export/gguf/modelfile.h"
#include "export/merge_lora.h"

// Exports a model as a GGUF file, with an Ollama Modelfile.

namespace trainyard {
namespace {

/// The version of ggml's quantized block formats.
constexpr std::int64_t kQuantizationVersion = 2;

/// Transposes each head's rows from [groups, n] to [n, groups].
Tensor regroup_heads(const Tensor& values, std::int64_t heads, std::int64_t groups) {
  return values.unflatten(0, {heads, groups, -1}).transpose(1, 2).reshape(values.sizes());
}

Tensor to_file_order(const Tensor& values, const gguf::TensorMapping& mapping) {
  if (mapping.transposed) return values.t();
  return mapping.interleaved_heads > 0 ? regroup_heads(values, mapping.interleaved_heads, 2) : values;
}

Tensor to_model_order(const Tensor& values, const gguf::TensorMapping& mapping) {
  if (mapping.transposed) return values.t().contiguous();
  const std::int64_t heads = mapping.interleaved_heads;
  return heads > 0 ? regroup_heads(values, heads, values.size(0) / heads / 2) : values;
}

class GgufExporter final : public Exporter {
 public:
  GgufExporter(const ExportJob& job, MergedModel merged)
      : job_(job),
        file_name_(names_gguf_file(job.target) ? job.target.filename().string() : "model.gguf"),
        contents_{.model = std::move(merged.weights)} {
    gguf::Header header;
    layout_ = gguf::describe_architecture(contents_.model.spec, header, notices_);
    header.set_text("general.type", "model");
    header.set_text("general.name", (names_gguf_file(job.target) ? job.target.stem() : job.target.filename()).string());
    header.set_size("general.file_type", job.dtype.gguf_file_type);
    header.set_size("general.quantization_version", kQuantizationVersion);

    const TextFormat& text = job.model.source.text();
    const gguf::TokenizerExport use{.format = text,
                                    .rows = contents_.model.spec.decoder().vocab_size,
                                    .chats = job.model.chats(),
                                    .stop_tokens = job.model.stop_tokens()};
    const std::string bos_text = gguf::describe_vocabulary(use, header, notices_);
    modelfile_ = gguf::ollama_modelfile(file_name_, use, bos_text, job.model.source.generation_config, notices_);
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
        encode_tensor(each.name, values, *each.dtype, [&](std::span<const std::byte> bytes) {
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
    if (found != expected) throw FileError(file_name_, "The header differs from what was written.");
    return {contents_.model.spec, [this, file](TensorId tensor, Range rows) { return read_rows(*file, tensor, rows); }};
  }

 private:
  [[nodiscard]] std::span<const std::byte> divisor_bytes() const {
    return std::as_bytes(std::span(layout_.frequency_divisors));
  }

  /// The header and rope_freqs.weight, which precede the model's tensors.
  [[nodiscard]] std::string preamble() const {
    std::string bytes = header_;
    for (const std::byte byte : divisor_bytes()) bytes += static_cast<char>(byte);
    return bytes + gguf::padding_after(std::ssize(bytes));
  }

  [[nodiscard]] std::vector<std::int64_t> shape_in_file(const gguf::TensorMapping& mapping) const {
    std::vector<std::int64_t> shape = contents_.model.spec.tensors[mapping.tensor].shape;
    if (mapping.transposed) std::ranges::reverse(shape);
    return shape;
  }

  void declare_tensors(gguf::Header& header) {
    if (!layout_.frequency_divisors.empty()) {
      header.add_tensor("rope_freqs.weight", std::vector{std::ssize(layout_.frequency_divisors)},
                        find_dtype("fp32").in_gguf, std::ssize(divisor_bytes()));
    }
    std::int64_t fp16_fallbacks = 0;
    for (const gguf::TensorMapping& mapping : layout_.tensors) {
      const std::vector<std::int64_t> shape = shape_in_file(mapping);
      const Dtype* dtype = mapping.stays_fp32 ? &find_dtype("fp32") : &job_.dtype;
      if (shape.back() % dtype->block_elements != 0) {
        dtype = &find_dtype("fp16");
        ++fp16_fallbacks;
      }
      contents_.tensors.push_back({mapping.tensor, mapping.name, dtype});
      offsets_.push_back(
          header.add_tensor(mapping.name, shape, dtype->in_gguf, contents_.bytes(contents_.tensors.back())));
    }
    if (fp16_fallbacks > 0) {
      notices_.push_back(
          fmt::format("{} matrices are stored in fp16, since {} needs a row length that is a multiple of {}.",
                      fp16_fallbacks, job_.dtype.name, job_.dtype.block_elements));
    }
  }

  [[nodiscard]] Tensor read_rows(const File& file, TensorId tensor, Range rows) const {
    const auto i = std::ranges::find(contents_.tensors, tensor, &ExportedTensor::tensor) - contents_.tensors.begin();
    const Dtype& dtype = *contents_.tensors.at(i).dtype;
    const gguf::TensorMapping& mapping = layout_.tensors[i];
    std::vector<std::int64_t> shape = shape_in_file(mapping);
    const std::int64_t width = contents_.model.spec.tensors[tensor].elements() / shape.front();
    // If the file's layout is permuted, the requested rows are spread over the whole tensor.
    const bool is_reordered = mapping.transposed || mapping.interleaved_heads > 0;
    const Range stored = is_reordered ? Range{0, shape.front()} : rows;
    shape.front() = stored.size();
    const std::int64_t start = std::ssize(header_) + offsets_[i] + dtype.bytes(stored.begin * width);
    const Tensor flat =
        decode_tensor(stored.size() * width, dtype,
                      [&](std::int64_t offset, std::span<std::byte> bytes) { file.read_at(start + offset, bytes); });
    return to_model_order(flat.view(shape), mapping).narrow(0, rows.begin - stored.begin, rows.size());
  }

  const ExportJob& job_;
  std::string file_name_;
  ExportContents contents_;  ///< Its tensors, those of `layout_`, and `offsets_` have the same order.
  gguf::Layout layout_;
  std::vector<std::int64_t> offsets_;
  std::string header_;
  std::string modelfile_;
  std::vector<std::string> notices_;
};

}  // namespace

bool names_gguf_file(const fs::path& target) { return target.extension() == ".gguf" || target.extension() == ".GGUF"; }

std::unique_ptr<Exporter> gguf_exporter(const ExportJob& job) {
  return std::make_unique<GgufExporter>(job, for_transformers(merge_lora(job)));
}

}  // namespace trainyard
