#include <fmt/format.h>

#include <iostream>

#include "base/format.h"
#include "commands.h"
#include "data/shard_writer.h"
#include "terminal/progress_line.h"

namespace trainyard::cli {

void shard(const Arguments& arguments) {
  const ShardArguments& given = arguments.shard;
  const ShardRequest request{
      {given.wav_scp, given.text, given.segments}, given.out, given.per_shard, given.max_bad_share};
  ProgressLine line;
  const ShardResult result = write_shards(request, line.sink());
  line.clear();
  for (const std::string& notice : result.notices) std::cerr << "note: " << notice << "\n";
  std::cerr << fmt::format("Packed {} utterance{}, {} of audio, into {} shard{}.\n", result.utterances,
                           result.utterances == 1 ? "" : "s", describe_duration(result.seconds), result.shards,
                           result.shards == 1 ? "" : "s");
  std::cout << (request.folder / "data.list").string() << "\n";
}

}  // namespace trainyard::cli
