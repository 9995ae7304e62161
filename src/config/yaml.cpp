#include "config/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <sstream>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/unicode.h"

namespace residua {
namespace {

constexpr Index max_yaml_bytes = Index{1} << 20;
constexpr Index max_yaml_nodes = 100'000;
constexpr std::size_t max_yaml_depth = 16;

/// Follows a parse that builds nothing, and throws at the first sign that building would not end.
/// yaml-cpp finds empty documents for ever at a stray comma, and aliases multiply a file's size.
class YamlLimits : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (mark.pos == document_start_) throw YAML::ParserException(mark, "unexpected character");
    document_start_ = mark.pos;
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t /*anchor*/) override { count(mark, 1); }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    count(mark, std::max<Index>(anchored_nodes_[anchor], 1));
  }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    // Ten bytes count as a node, so that aliases cannot multiply a long text either.
    anchored_nodes_[anchor] = 1 + std::ssize(value) / 10;
    count(mark, 1);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(mark, anchor);
  }
  void OnMapEnd() override { close(); }

 private:
  void count(const YAML::Mark& mark, Index nodes) {
    nodes_ += nodes;
    if (nodes_ > max_yaml_nodes)
      throw YAML::ParserException(mark,
                                  fmt::format("more than {} values", format_count(max_yaml_nodes)));
  }

  void open(const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (open_.size() == max_yaml_depth)
      throw YAML::ParserException(mark, fmt::format("nested more than {} deep", max_yaml_depth));
    open_.emplace_back(anchor, nodes_);
    // An alias inside its own anchor stands for an endless value.
    anchored_nodes_[anchor] = max_yaml_nodes;
    count(mark, 1);
  }

  void close() {
    anchored_nodes_[open_.back().first] = nodes_ - open_.back().second;
    open_.pop_back();
  }

  int document_start_ = -1;
  Index nodes_ = 0;
  /// Each open sequence or map has its anchor, and the count of nodes before it.
  std::vector<std::pair<YAML::anchor_t, Index>> open_;
  std::map<YAML::anchor_t, Index> anchored_nodes_;
};

/// The emitter replaces some valid characters, and in version 0.7 leaves others unquoted that mean
/// something after a key. So only a trial shows what survives.
bool reads_back_as(const std::string& emitted, const std::string& text) try {
  const YAML::Node value = YAML::Load("key: " + emitted + "\n")["key"];
  return value.IsScalar() && value.Scalar() == text;
} catch (const YAML::Exception&) {
  return false;
}

}  // namespace

YAML::Node parse_yaml(const std::string& text, const std::string& origin) {
  std::vector<YAML::Node> documents;
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (YamlLimits limits; parser.HandleNextDocument(limits);) {
    }
    documents = YAML::LoadAll(text);
  } catch (const YAML::Exception& error) {
    fail_usage(in_file(origin, error.mark.line + 1), "not valid YAML ({}).", error.msg,
               Remedy("Write one \"name: value\" a line."));
  }
  std::vector<YAML::Node> filled;
  for (const YAML::Node& document : documents) {
    if (!document.IsNull()) filled.push_back(document);
  }
  if (filled.size() > 1)
    fail_usage(in_file(origin), "expected one set of options.",
               Remedy("Remove the \"---\" between them."));
  return filled.empty() ? YAML::Node() : filled.front();
}

YAML::Node read_yaml_file(const std::string& path) {
  const Bytes bytes = read_file(path, max_yaml_bytes, ErrorKind::usage);
  return parse_yaml(decode_text(as_text(bytes), path, ErrorKind::usage), path);
}

std::string as_yaml_scalar(const std::string& text) {
  YAML::Emitter plain;
  plain << text;
  if (valid_utf8_length(text) == text.size() && reads_back_as(plain.c_str(), text))
    return plain.c_str();
  YAML::Emitter binary;
  return (binary << YAML::Binary(as_byte_view(text).data(), text.size())).c_str();
}

std::string text_of_scalar(const YAML::Node& scalar) {
  if (scalar.Tag() != "tag:yaml.org,2002:binary") return scalar.Scalar();
  return std::string(as_text(YAML::DecodeBase64(scalar.Scalar())));
}

}  // namespace residua
