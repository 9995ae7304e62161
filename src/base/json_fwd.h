// Names the JSON type for headers. Only .cpp files include base/json.h, which is slow to parse.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace residua {

using Json = nlohmann::ordered_json;

}  // namespace residua
