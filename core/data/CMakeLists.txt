trainyard_module(data
  SOURCES arrow_rows.cpp byte_stream.cpp cache_entry.cpp cache_folder.cpp class_folders.cpp clip_catalogue.cpp
          clip_files.cpp clip_index.cpp clip_lists.cpp clip_table.cpp clips.cpp columns.cpp csv.cpp data_files.cpp
          dataset.cpp document_parts.cpp field_names.cpp fields.cpp file_rows.cpp hold_out.cpp idx.cpp
          image_loader.cpp image_samples.cpp image_tables.cpp kaldi_lists.cpp known_fields.cpp media_splits.cpp
          media_tables.cpp messages.cpp order.cpp orientation.cpp packing.cpp paths.cpp picture_inputs.cpp
          pictures.cpp row_encoder.cpp row_json.cpp row_report.cpp row_shapes.cpp row_texts.cpp rows.cpp
          sample_maker.cpp shard_index.cpp shard_writer.cpp shared_rows.cpp source_losses.cpp speech_format.cpp
          speech_loader.cpp speech_samples.cpp splits.cpp step_stream.cpp tar.cpp text_loader.cpp text_samples.cpp
          text_window.cpp token_files.cpp tokenise.cpp
  PUBLIC trainyard::audio trainyard::recipe trainyard::text
  PRIVATE PkgConfig::ARCHIVE PkgConfig::STB PkgConfig::UTF8PROC PkgConfig::XXHASH PkgConfig::ZSTD ZLIB::ZLIB
          trainyard::libraries
  PRECOMPILED core)

add_subdirectory(arrow)
