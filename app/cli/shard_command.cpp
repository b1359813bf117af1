#include <fmt/format.h>

#include <iostream>

#include "base/format.h"
#include "base/messages.h"
#include "commands.h"
#include "modalities/speech/shard_writer.h"
#include "terminal/progress_line.h"

namespace trainyard::cli {

void shard(const Arguments& arguments) {
  const ShardArguments& given = arguments.shard;
  const ShardRequest request{
      {given.wav_scp, given.text, given.segments}, given.out, given.per_shard, given.max_bad_share};
  ProgressLine line;
  const ShardResult result = write_shards(request, line.sink());
  line.clear();
  for (const std::string& notice : result.notices) print_notice(notice);
  print_info(fmt::format("Packed {} utterance{}, {} of audio, into {} shard{}.", result.utterances,
                         result.utterances == 1 ? "" : "s", describe_duration(result.seconds), result.shards,
                         result.shards == 1 ? "" : "s"));
  std::cout << (request.folder / "data.list").string() << "\n";
}

}  // namespace trainyard::cli
