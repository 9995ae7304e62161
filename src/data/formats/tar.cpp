#include "data/formats/tar.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/text.h"
#include "data/formats/shards.h"

namespace residua {
namespace {

constexpr Index block_bytes = 512;
constexpr Index max_member_bytes = Index{1} << 50;
constexpr Index max_extension_bytes = Index{1} << 20;

// These are the fields of a ustar header, as ranges of bytes.
constexpr Range name_field{0, 100};
constexpr Range size_field{124, 136};
constexpr Range checksum_field{148, 156};
constexpr Range type_field{156, 157};
constexpr Range magic_field{257, 263};
constexpr Range prefix_field{345, 500};

std::string_view field_in(std::string_view header, Range field) {
  return header.substr(field.begin, field.size());
}

std::string_view up_to_nul(std::string_view field) { return field.substr(0, field.find('\0')); }

/// Parses a numeric field, which is octal, or base 256 if its first byte is 0x80.
std::optional<Index> number_in(std::string_view field) {
  Index value = 0;
  const bool binary = field.front() == '\x80';
  for (const std::uint8_t digit : as_byte_view(binary ? field.substr(1) : trim(up_to_nul(field)))) {
    if (!binary && (digit < '0' || digit > '7')) return std::nullopt;
    value = binary ? 256 * value + digit : 8 * value + (digit - '0');
    if (value > max_member_bytes) return std::nullopt;
  }
  return value;
}

/// What a GNU or pax header says about the member that follows it.
struct Extension {
  std::optional<std::string> name;
  std::optional<Index> size;

  /// Reads pax records, which have the form "LENGTH key=value\n".
  void read_pax(std::string_view text) {
    while (!text.empty()) {
      const std::size_t blank = text.find(' ');
      const Index length = parse_integer(text.substr(0, blank)).value_or(0);
      if (blank >= text.size() || length > std::ssize(text) || std::cmp_less(length, blank + 2)) {
        return;
      }
      const std::string_view entry = text.substr(blank + 1, length - blank - 2);
      if (entry.starts_with("path=")) name = entry.substr(5);
      if (entry.starts_with("size=")) size = parse_integer(entry.substr(5));
      if (size < 0 || size > max_member_bytes) size.reset();
      text.remove_prefix(length);
    }
  }
};

std::string name_in(std::string_view header) {
  using namespace std::string_view_literals;
  const std::string name(up_to_nul(field_in(header, name_field)));
  const std::string prefix(up_to_nul(field_in(header, prefix_field)));
  return field_in(header, magic_field) == "ustar\0"sv && !prefix.empty() ? prefix + "/" + name
                                                                         : name;
}

}  // namespace

bool begins_with_tar_header(std::string_view bytes) {
  if (std::ssize(bytes) < block_bytes) return false;
  Index sum = 0;
  // The checksum counts its own field as blanks.
  for (Index i = 0; i < block_bytes; ++i)
    sum += i >= checksum_field.begin && i < checksum_field.end ? ' ' : as_byte_view(bytes)[i];
  return number_in(field_in(bytes, checksum_field)) == sum &&
         number_in(field_in(bytes, size_field));
}

void walk_tar(const InputFile& file, const std::function<void(const TarMember&)>& visit,
              const std::function<void(Index offset)>& damaged) {
  ReadAhead reader(file);
  Extension extension;
  bool searching = false;
  for (Index offset = 0; offset < file.size();) {
    const std::string_view header = reader.view(offset, block_bytes);
    offset += block_bytes;
    if (!begins_with_tar_header(header)) {
      // Zeros end an archive, but another may have been appended.
      const bool padding = header.find_first_not_of('\0') == std::string_view::npos;
      if (!padding && !searching) damaged(offset - block_bytes);
      searching = searching || !padding;
      extension = {};
      continue;
    }
    searching = false;
    const char type = header[type_field.begin];
    Index size = number_in(field_in(header, size_field)).value();
    // L is GNU's long name, K its long link target, and x a pax header. 0, NUL and 7 are files, and
    // 1 and 2 are links.
    if (type == 'L' || type == 'x') {
      const std::string_view text = reader.view(offset, std::min(size, max_extension_bytes));
      if (type == 'L') extension.name = up_to_nul(text);
      if (type == 'x') extension.read_pax(text);
    } else if (type != 'K') {
      size = extension.size.value_or(size);
      const bool is_link = type == '1' || type == '2';
      if (type == '0' || type == '\0' || type == '7' || is_link) {
        visit({extension.name.value_or(name_in(header)), offset, size, is_link});
      }
      extension = {};
    }
    offset += round_up(size, block_bytes);
  }
}

}  // namespace residua
