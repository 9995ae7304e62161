// Bounds the unpacked copies of gzipped files that the cache holds.
//
// A running job must keep its copies, on whichever host it runs and without a lock. So each process
// lists those that it reads in a lease file, which it touches every minute and deletes at its end.
// Beside each copy, a second file names its source.
#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace residua {

inline constexpr const char* unpacked_topic = "unpacked";

/// Keeps trim_unpacked_copies() in all processes away from `file` while this one lives. It does
/// nothing for a file that is not such a copy.
void lease_unpacked_copy(const std::filesystem::path& file);

/// Leases a copy that is about to be written, and notes its source.
void register_unpacked_copy(const std::filesystem::path& copy, const std::filesystem::path& source);

/// Returns the names of the copies that live processes have leased, of their notes and of the
/// leases.
[[nodiscard]] std::set<std::string> leased_file_names();

/// Of the copies that no process has leased, deletes those whose source has gone, and then the
/// least recently used until the rest fit in RESIDUA_UNPACKED_GIB.
void trim_unpacked_copies();

}  // namespace residua
