#include "support/tools.h"

namespace residua::testing {
namespace {

using namespace compat;
using ::testing::Contains;
using ::testing::IsEmpty;

Flags parsed(const std::string& line, bool absl) {
  Flags flags;
  flags.honour("size|b=1 fast? slow?=true steps+ mode~ size-of-all");
  flags.note("xla?", "it is compiled.");
  flags.refuse("index=0", "no.");
  if (absl) {
    parse_as_absl(flags, split_as_shell(line));
  } else {
    parse_as_argparse(flags, split_as_shell(line));
  }
  return flags;
}

std::string error_of(const std::string& line, bool absl) {
  return error_from(ErrorKind::usage, [&] { std::ignore = parsed(line, absl).count("size"); });
}

TEST(Absl, TakesEverySpelling) {
  for (const char* line : {"--size=7", "--size 7", "-size=7", "-size 7", "--size=3 --size=7",
                           "--flagfile= --size=7", "-- --size 7"}) {
    EXPECT_EQ(parsed(line, true).count("size"), 7) << line;
  }
  for (const char* line :
       {"--fast", "-fast", "--fast=True", "--fast=t", "--fast=1", "--nofast --fast"}) {
    EXPECT_TRUE(parsed(line, true).on("fast")) << line;
  }
  for (const char* line : {"--noslow", "-noslow", "--slow=FALSE", "--slow=f", "--slow=0"}) {
    EXPECT_FALSE(parsed(line, true).on("slow")) << line;
  }
  EXPECT_THAT(parsed("--steps=1,2", true).reals("steps"), ElementsAre(1, 2));
}

TEST(Absl, RefusesWhatAbslDoes) {
  EXPECT_THAT(error_of("--fast False", true), HasSubstr("False: is no flag"));
  EXPECT_THAT(error_of("--nofast=1", true), HasSubstr("takes no value"));
  EXPECT_THAT(error_of("--siz=1", true),
              HasSubstr("Unknown command line flag 'siz'. Did you mean --size?"));
  EXPECT_THAT(error_of("--nosize", true), HasSubstr("Unknown"));
  EXPECT_THAT(error_of("--size", true), HasSubstr("missing"));
  for (const char* line : {"--size=", "--size=1.5", "--size=0"})
    EXPECT_THAT(error_of(line, true), HasSubstr("whole number"));
  EXPECT_THAT(error_of("--fast=maybe", true), HasSubstr("true or false"));
}

TEST(Absl, ExpandsFlagFilesInPlace) {
  const ScratchFolder scratch;
  const fs::path inner = scratch.write("in ner", "\xef\xbb\xbf--size 5\r\n// --size=6\r\n");
  const fs::path outer = scratch.write(
      "outer", fmt::format("# Ours\n\n  --fast\n--size=4\n--flagfile={}", inner.string()));
  Flags flags = parsed("--size=2 --flagfile " + outer.string(), true);
  EXPECT_EQ(flags.count("size"), 5);
  EXPECT_TRUE(flags.on("fast"));
  EXPECT_EQ(parsed("--flagfile=" + outer.string() + " --size=9", true).count("size"), 9);
  scratch.write("in ner", "--flagfile=" + outer.string());
  EXPECT_THAT(error_of("--flagfile=" + outer.string(), true), HasSubstr("names itself"));
}

TEST(Argparse, TakesEverySpelling) {
  for (const char* line : {"--size=7", "--size 7", "-b 7", "-b7", "-b=7", "--mode --size 7"}) {
    EXPECT_EQ(parsed(line, false).count("size"), 7) << line;
  }
  Flags flags = parsed("--st 1 2 3 --fa --mode", false);
  EXPECT_THAT(flags.reals("steps"), ElementsAre(1, 2, 3));
  EXPECT_TRUE(flags.on("fast"));
  EXPECT_EQ(flags.text("mode"), "");
  EXPECT_EQ(parsed("--mode=", false).text("mode"), std::nullopt);
  EXPECT_THAT(error_of("--siz 1", false), HasSubstr("could be --size or --size-of-all"));
  EXPECT_THAT(error_of("--fast yes", false), HasSubstr("Unknown command line arg: yes"));
  EXPECT_THAT(error_of("--size --fast", false), HasSubstr("missing"));
}

TEST(ToolFlags, NoneIsDroppedInSilence) {
  Flags flags = parsed("--size=2 --fast --xla --index=0.0 --other=1 --undefok=other", true);
  std::ignore = flags.count("size");
  EXPECT_THAT(flags.notices(),
              ElementsAre(HasSubstr("--index: no effect"), HasSubstr("--fast: no effect"),
                          "--xla: no effect: it is compiled.", HasSubstr("--other: no effect")));
  EXPECT_EQ(error_of("--index=1", true), "--index: is not supported: no.");
  EXPECT_THAT(
      translated("tf_cnn_benchmarks --model=resnet50 --optimizer=momentum --momentum=0.5").notices,
      IsEmpty());
  EXPECT_THAT(translated("tf_cnn_benchmarks --momentum=0.5").notices,
              Contains(HasSubstr("--momentum")));
}

TEST(Tools, AreKnownByTheirScriptsAndInterpreters) {
  for (const char* line :
       {"resnet_ctl -x", "a/b/resnet_ctl.py -x", "python3 -u ./resnet_ctl.py -x",
        "/usr/bin/python3.8 -m nv.resnet_ctl -x", "/opt/residua as resnet_ctl -x",
        "as python -W ignore -Xdev resnet_ctl.py -x"}) {
    const auto call = find_tool_call(split_as_shell(line));
    ASSERT_TRUE(call) << line;
    EXPECT_EQ(call.value().tool->name, "resnet_ctl");
    EXPECT_THAT(call.value().arguments, ElementsAre("-x"));
  }
  for (const char* line :
       {"", "python", "python3 -m", "python other.py", "residua train", "residua resnet", "as"}) {
    EXPECT_FALSE(find_tool_call(split_as_shell(line))) << line;
  }
}

TEST(Tools, NeverTakeALaunchersRanksForOneProcesssDevices) {
  EXPECT_THAT(refusal_of("tf_cnn_benchmarks --num_gpus=2", {.ranks = 2, .launched = true}),
              HasSubstr("Give each rank one"));
}

TEST(Horovodrun, PassesNamesAsArguments) {
  Flags flags = horovodrun_flags(
      split_as_shell("-np 6 --gloo -H a:4,b:4 -p 1212 --mpi-args='-x \"A=b c\"' --autotune "
                     "--fusion-threshold-mb 2 resnet.py '$(x) y' -np 1"));
  const LaunchTranslation launching = translate_horovodrun(flags);
  EXPECT_EQ(launching.request.ranks, 6);
  EXPECT_EQ(launching.request.ssh_port, 1212);
  EXPECT_EQ(launching.request.hosts, (HostList{{"a", 4}, {"b", 4}}));
  EXPECT_THAT(launching.request.launcher_arguments, ElementsAre("-x", "A=b c"));
  EXPECT_THAT(launching.request.command, ElementsAre("resnet.py", "$(x) y", "-np", "1"));
  EXPECT_EQ(launching.variables.at("HOROVOD_FUSION_THRESHOLD"), "2097152");
  EXPECT_THAT(launching.notices, ElementsAre(HasSubstr("over MPI")));
  EXPECT_THAT(flags.notices(), ElementsAre(HasSubstr("--autotune")));
  for (const char* line :
       {"-np 2 -H 'a;touch:2' resnet", "-np 2 --min-np 1 resnet", "resnet", "-np 2"}) {
    error_from(ErrorKind::usage, [&] {
      Flags bad = horovodrun_flags(split_as_shell(line));
      std::ignore = translate_horovodrun(bad);
    });
  }
}

}  // namespace
}  // namespace residua::testing
