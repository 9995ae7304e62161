#pragma once

#include <string>

namespace YAML {  // NOLINT(*-identifier-naming)
class Node;
}

namespace residua {

/// Parses YAML that holds one document, apart from empty ones. Time and memory are bounded whatever
/// the text is. Anything wrong is a usage error that names `origin`.
[[nodiscard]] YAML::Node parse_yaml(const std::string& text, const std::string& origin);

/// Reads a text file of up to 1 MiB, and parses it so.
[[nodiscard]] YAML::Node read_yaml_file(const std::string& path);

/// These write and read a scalar. Text that YAML cannot hold, as a path's bytes may be, is
/// `!!binary`.
[[nodiscard]] std::string as_yaml_scalar(const std::string& text);
[[nodiscard]] std::string text_of_scalar(const YAML::Node& scalar);

}  // namespace residua
