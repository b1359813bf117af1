#include "text/sentencepiece_model.h"

#include <protozero/pbf_reader.hpp>

namespace trainyard::text {

std::vector<SentencePiece> read_pieces(std::string_view model) {
  using protozero::pbf_wire_type;
  using protozero::tag_and_type;
  std::vector<SentencePiece> pieces;
  try {
    for (protozero::pbf_reader reader(model.data(), model.size()); reader.next(1, pbf_wire_type::length_delimited);) {
      SentencePiece& piece = pieces.emplace_back();
      for (protozero::pbf_reader fields = reader.get_message(); fields.next();) {
        if (fields.tag_and_type() == tag_and_type(1, pbf_wire_type::length_delimited)) {
          piece.text = fields.get_string();
        } else if (fields.tag_and_type() == tag_and_type(2, pbf_wire_type::fixed32)) {
          piece.score = fields.get_float();
        } else if (fields.tag_and_type() == tag_and_type(3, pbf_wire_type::varint)) {
          piece.kind = static_cast<SentencePiece::Kind>(fields.get_enum());
        } else {
          fields.skip();
        }
      }
    }
  } catch (const protozero::exception&) {
    return {};
  }
  return pieces;
}

}  // namespace trainyard::text
