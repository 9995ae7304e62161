#include "train/rank_agreement.h"

#include "base/binary.h"
#include "base/error.h"
#include "base/version.h"

namespace residua {
namespace {

void refuse_rank_difference(const World& world, Index rank,
                            const std::optional<IdentityDifference>& difference) {
  if (!difference) return;
  const std::string there = fmt::format("on rank {} ({})", rank, world.hosts()[rank]);
  (difference->is_of_data() ? fail_data : fail_usage)(
      "the ranks differ: {}.", difference->describe("on rank 0", there),
      Remedy("Give all the same flags, files and kind of device."));
}

}  // namespace

void check_ranks_agree(const RunSetup& setup) {
  World& world = *setup.world;
  if (world.size() == 1) return;
  std::vector<std::string> own{
      "the version", program_version(),
      "the command", std::to_string(static_cast<int>(setup.request.command())),
      "the device",  setup.backend().info().kind};
  for (const auto& [key, value] : setup.identity.compared) own.insert(own.end(), {key, value});
  for (const Option& option : all_options()) {
    if (option.has(trait::same_on_all_ranks))
      own.insert(own.end(), {option.name, option.text_in(setup.settings).value_or("")});
  }
  std::vector<RunIdentity::Values> all;
  for (const std::string& packed : world.gather(pack_strings(own))) {
    const std::vector<std::string> fields = unpack_strings(packed);
    RunIdentity::Values& values = all.emplace_back();
    for (std::size_t i = 0; i < fields.size(); i += 2) values[fields[i]] = fields[i + 1];
    refuse_rank_difference(world, std::ssize(all) - 1, first_difference(all.front(), values));
  }
  for (const auto& [split, fingerprint] : setup.identity.contents) {
    std::vector<std::string> checksums;
    for (const auto& checksum : fingerprint)
      checksums.push_back(checksum ? bytes_of(*checksum) : "");
    std::vector<Fingerprint> fingerprints;
    for (const std::string& packed : world.gather(pack_strings(checksums))) {
      Fingerprint& other = fingerprints.emplace_back();
      for (const std::string& bytes : unpack_strings(packed))
        other.push_back(bytes.empty() ? std::nullopt
                                      : std::optional(number_at<std::uint32_t>(bytes)));
      refuse_rank_difference(world, std::ssize(fingerprints) - 1,
                             content_difference(split, fingerprints.front(), other));
    }
  }
}

}  // namespace residua
