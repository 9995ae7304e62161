#include "comm/mailbox.h"

#include "support/helpers.h"

namespace residua::testing {
namespace {

TEST(Mailbox, ArriveWholeThroughALinkThatTakesAPieceAtATime) {
  for (const std::size_t length : {1, 1007, 1008, 1009, 2016, 5000}) {
    Mailbox sender;
    Mailbox leader;
    std::vector<std::string> heard;
    leader.listen(
        [&](int rank, const std::string& text) { heard.push_back(std::to_string(rank) + text); });
    const auto send_one = [&] {
      bool free = true;
      sender.send_pieces(3, [&](const Heartbeat& piece) {
        if (free) leader.receive_piece(piece);
        return std::exchange(free, false);
      });
    };
    sender.post(3, std::string(length, 'a'));
    send_one();
    sender.post(3, "overtaken");
    sender.post(3, "last");
    for (int i = 0; i < 8; ++i) send_one();
    EXPECT_THAT(heard, ElementsAre("3" + std::string(length, 'a'), "3last"));
  }
}

}  // namespace
}  // namespace residua::testing
