#include "report/live/board.h"

#include "base/json.h"
#include "report/live/endpoint.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

std::string bulletin_with(const std::vector<std::string>& uuids) {
  NodeReading node;
  for (const std::string& uuid : uuids) {
    node.gpus.emplace_back().uuid = uuid;
    node.gpus.back().index = std::ssize(node.gpus) - 1;
  }
  return text_of(Json{{"node", node_json(node)}});
}

TEST(Board, JoinsTheGpusOfRanksThatEachSeeOnlyTheirOwn) {
  Board board({"a", "b", "a", "b", "b", "silent"}, 1000);
  board.receive(0, bulletin_with({"GPU-a0"}));
  board.receive(2, bulletin_with({"GPU-a1"}));
  for (const int rank : {1, 3, 4}) board.receive(rank, bulletin_with({"GPU-b0", "GPU-b1"}));
  std::vector<std::string> shown;
  const Json status = board.status();
  for (const Json& node : status["nodes"]) {
    for (const Json& gpu : node["gpus"])
      shown.push_back(gpu["index"].dump() + gpu["uuid"].get<std::string>());
  }
  EXPECT_THAT(shown, ElementsAre("0GPU-a0", "1GPU-a1", "0GPU-b0", "1GPU-b1"));
  EXPECT_EQ(status["nodes"][2]["stale"], true);
  EXPECT_FALSE(board.heard_from_all());
}

TEST(Board, KeepsTheLastSixtyReadings) {
  Board board({"a"}, 1000);
  for (int i = 0; i < 100; ++i) board.receive(0, bulletin_with({"GPU-0"}));
  EXPECT_EQ(board.status()["nodes"][0]["gpus"][0]["history"].size(), 60U);
}

TEST(Endpoint, OnlyLoopbackGoesWithoutAToken) {
  for (const char* text : {"80", "localhost:80", "127.0.0.2:80", "[::1]:80"})
    EXPECT_EQ(parse_endpoint(text).token, "") << text;
  for (const char* text : {"0.0.0.0:80", "[::]:80", "127.example:80", "localhost.example:80"})
    EXPECT_EQ(parse_endpoint(text).token.size(), 32U) << text;
}

}  // namespace
}  // namespace residua::testing
