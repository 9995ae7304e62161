#pragma once

#include <cstdlib>
#include <map>
#include <string>
#include <utility>

namespace residua::testing {

/// Sets variables for as long as it lives.
class Variables {
 public:
  explicit Variables(std::map<std::string, std::string> values) : values_(std::move(values)) {
    for (auto& [name, value] : values_) {
      const char* before = std::getenv(name.c_str());
      const std::string wanted = std::exchange(value, before != nullptr ? before : "");
      setenv(name.c_str(), wanted.c_str(), 1);
    }
  }
  Variables(const Variables&) = delete;
  Variables& operator=(const Variables&) = delete;
  ~Variables() {
    for (const auto& [name, value] : values_) setenv(name.c_str(), value.c_str(), 1);
  }

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace residua::testing
