#include <sys/stat.h>

#include <map>

#include "base/text.h"
#include "support/program.h"

namespace residua::testing {
namespace {

using ::testing::EndsWith;
using ::testing::StartsWith;

/// A call that would succeed, and what it reads: files, and folders whose files it reads.
struct ReadingCall {
  Command command;
  std::string arguments;
  std::vector<std::string> inputs;
};

std::vector<ReadingCall> reading_calls() {
  const std::string weights = " --weights w/model.safetensors";
  const std::string list = " --data list.csv --image-folder data --index-folder indexes";
  const std::vector<std::string> of_list{"list.csv", "data", "data/val/red/0.png", "indexes"};
  const auto with = [&](std::vector<std::string> more) {
    more.insert(more.end(), of_list.begin(), of_list.end());
    return more;
  };
  using enum Command;
  return {{train, "train --steps 1 --val-data data/val" + weights + list,
           with({"w/model.safetensors", "data/val"})},
          {train, "train --steps 1 --weights w --data data", {"w", "w/model.safetensors"}},
          {bench, "bench --steps 1" + weights + list, with({"w/model.safetensors"})},
          {verify, "verify", {}},
          {eval, "eval" + weights + list, with({"w/model.safetensors"})},
          {eval, "eval --weights w --data guesses", {"guesses/all.csv", "w/model.safetensors"}},
          {predict, "predict" + weights + list, with({"w/model.safetensors"})},
          {predict,
           "predict --data guesses/all.csv" + weights,
           {"guesses/all.csv", "w/model.safetensors"}},
          {predict,
           "predict data/val/red/0.png data/val/blue" + weights,
           {"data/val/red/0.png", "data/val/blue/0.png"}},
          {export_model, "export --onnx new.onnx --weights w", {"w/model.safetensors"}},
          {fetch, "fetch cifar10", {}},
          {cache, "cache", {}},
          {models, "models", {}},
          {data_check, "data check --val-data data/val" + list, of_list},
          {data_bench, "data bench" + list, of_list},
          {data_pack, "data pack --out new-records --val-data data/val" + list, of_list},
          {data_index, "data index --data records", {"records/train-00000-of-00001"}},
          {data_preview, "data preview" + list, of_list},
          {data_preview, "data preview sheets", {"sheets/old.png"}},
          {monitor, "monitor", {}},
          {diagnose,
           "diagnose --data data --baseline diagnosis/diagnosis.json",
           {"data", "diagnosis/diagnosis.json"}},
          {diagnose, "diagnose --from diagnosis", {"diagnosis/rank-0-node1.json"}},
          {compare, "compare bench.json later.json", {"bench.json", "later.json"}},
          {report,
           "report bench.json run",
           {"bench.json", "run", "run/metrics.jsonl", "run/config.yaml"}}};
}

class Overwriting : public ProgramTest {
 protected:
  Overwriting() {
    write_data();
    result_of("train --data data --image-size 12 --steps 1 --out run --export w");
  }

  void write_other_inputs() const {
    const fs::path released = RESIDUA_RELEASED_FILES;
    fs::copy(released / "diagnosis", scratch.path() / "diagnosis");
    for (const char* name : {"bench.json", "later.json"})
      fs::copy(released / "bench.json", scratch.path() / name);
    scratch.write("list.csv",
                  "path,label\nval/red/0.png,red\nval/green/0.png,green\nval/blue/0.png,blue\n");
    scratch.write("flags.yaml", "threads: 1\n");
    for (const char* folder : {"indexes", "guesses", "sheets"})
      fs::create_directory(scratch.path() / folder);
    result_of("predict --weights w data/val --csv guesses/all.csv");
    result_of("data pack data --out records");
    result_of("data preview data --out sheets/old.png");
  }

  [[nodiscard]] std::map<fs::path, std::string> all_files() const {
    std::map<fs::path, std::string> files;
    for (const auto& entry : fs::recursive_directory_iterator(scratch.path())) {
      const fs::path name = entry.path().lexically_relative(scratch.path());
      if (name != ".out" && name != ".err")
        files[name] = entry.is_regular_file() ? scratch.read(name) : "";
    }
    return files;
  }

  void expect_refusal(const std::string& arguments, const std::string& words = "") const {
    const auto before = all_files();
    expect_error(arguments, 2, words);
    EXPECT_TRUE(all_files() == before) << arguments;
  }
};

TEST(OptionTable, SaysOfEveryPathWhetherItIsReadOrWritten) {
  for (const Option& option : all_options()) {
    const std::string& form = option.type.placeholder;
    if (!form.starts_with("FILE") && !form.starts_with("DIR") && !form.starts_with("PATH"))
      continue;
    for (unsigned bit = 1; bit != 0; bit <<= 1U) {
      const auto command = static_cast<Command>(bit);
      if (!option.applies_to(command)) continue;
      EXPECT_NE(option.has(trait::input_path), option.output_of(command).has_value())
          << option.name;
      const bool is_called = std::ranges::any_of(reading_calls(), [&](const ReadingCall& call) {
        return call.command == command &&
               (!option.has(trait::input_path) ||
                call.arguments.find("--" + option.name) != std::string::npos);
      });
      EXPECT_TRUE(is_called) << "reading_calls() lacks --" << option.name << " for command " << bit;
    }
  }
}

TEST_F(Overwriting, NoOutputOfAnyCommandLandsOnAnyInput) {
  write_other_inputs();
  const auto before = all_files();
  for (ReadingCall call : reading_calls()) {
    call.inputs.emplace_back("flags.yaml");
    for (const Option& option : all_options()) {
      // --from writes no folder.
      if (!option.output_of(call.command) ||
          (option.name == "out" && call.arguments.find("--from") != std::string::npos))
        continue;
      for (const std::string& input : call.inputs) {
        const std::string arguments =
            fmt::format("{} --config flags.yaml --{} ./{}", call.arguments, option.name, input);
        const ProgramRun done = run(arguments);
        EXPECT_EQ(done.exit_code, 2) << arguments << "\n" << done.err;
        EXPECT_THAT(done.err, HasSubstr(fs::path(input).filename().string())) << arguments;
      }
    }
    ASSERT_TRUE(all_files() == before) << call.arguments;
  }
}

TEST_F(Overwriting, NorOnAnInputUnderAnotherNameOrInItsFolder) {
  write_other_inputs();
  fs::create_symlink("bench.json", scratch.path() / "link");
  fs::create_hard_link(scratch.path() / "bench.json", scratch.path() / "twin");
  for (const std::string name : {"link", "twin", "data/../bench.json"})
    expect_refusal("compare bench.json later.json --json " + name, "is also read");
  expect_refusal("train --data data --weights w/model.safetensors --export w",
                 "w/model.safetensors is also read");
  expect_refusal("train --data data --weights run/checkpoints/step-000000001.safetensors --out run",
                 "is also read");
  expect_refusal("diagnose --baseline diagnosis/diagnosis.json --out diagnosis", "is also read");
  expect_refusal("diagnose --baseline diagnosis/rank-0-node1.json --out diagnosis", "is also read");
}

TEST_F(Overwriting, NorOnAStrangersFile) {
  write_other_inputs();
  expect_refusal("predict --weights w --csv data/val/red/*.png",
                 "is not a table that Residua wrote");
  expect_refusal("predict --weights w data/val --csv list.csv", "is not a table");
  expect_refusal("data preview records --out data/val/red/0.png", "is not a preview");
  expect_refusal("cache --json run/metrics.jsonl", "is not a JSON result");
  expect_refusal("compare --json bench.json later.json later.json", "is not a comparison");
  scratch.write("checked.csv", "path,label,index,probability,checked\na.png,red,0,1,yes\n");
  expect_refusal("predict --weights w data/val --csv checked.csv", "is not a table");
  expect_refusal("bench --trace bench.json", "is not a trace");
  for (const std::string name :
       {"metrics.jsonl", "confusion.json", "model.safetensors", "checkpoints"}) {
    scratch.write(fs::path("mine-" + name) / name, "{\"mine\": 1}\n");
    expect_refusal("train --data data --out mine-" + name, name + " exists");
  }
  scratch.write("theirs/model.onnx", "\x08\x07\x12\x07pytorch");
  expect_refusal("train --data data --export theirs", "is not an ONNX model");
  scratch.write("theirs/train-00000-of-00001.idx", "my notes\n");
  expect_refusal("data index records --out theirs", "is not an index");
  scratch.write("report.html", "<title>My thesis</title>");
  expect_refusal("report run", "is not a report");
}

TEST_F(Overwriting, NorOnAnotherOutput) {
  const std::string train = "train --data data ";
  expect_refusal(train + "--json a --trace ./a", "both name");
  expect_refusal(train + "--out new --json new", "both name");
  expect_refusal(train + "--out new --json new/model.safetensors", "both name");
  expect_refusal(train + "--out new --json new/config.yaml", "both name");
  expect_refusal(train + "--out run --json run/checkpoints/step-000000002.safetensors",
                 "both name");
  expect_refusal(train + "--export w --trace w/model.onnx", "");
  expect_refusal("eval --weights w --data data --json - --csv /dev/stdout",
                 "both name standard output");
}

TEST_F(Overwriting, OurOwnResultsAreReplacedAndKeepTheirMode) {
  result_of("data pack data --out records");
  for (const std::string command :
       {"predict --weights w data/val --top-k 3 --csv", "eval --weights w --data data --csv",
        "cache --json", "export --weights w --onnx", "report run --out", "data preview data --out",
        "data index records/train-00000-of-00001 --out",
        "train --data data --steps 1 --no-save --trace"}) {
    // A script may have made the file with mktemp.
    const fs::path file = scratch.write("earlier.idx", "");
    chmod(file.c_str(), 0640);
    for (int round = 0; round < 2; ++round)
      ASSERT_EQ(run(command + " earlier.idx").exit_code, 0) << scratch.read(".err");
    EXPECT_GT(fs::file_size(file), 0U);
    EXPECT_EQ(fs::status(file).permissions(), static_cast<fs::perms>(0640)) << command;
  }
  for (const std::string folder : {"w", "again"})
    result_of("train --data data --image-size 12 --steps 2 --out again --export " + folder);
}

TEST_F(Overwriting, ADescriptorIsWrittenWhereItStands) {
  for (const char* ending :
       {"/dev/stdout >>log", "log >>log", "/dev/stderr 2>>log", "/dev/fd/3 3>>log"}) {
    scratch.write("log", "yesterday\n");
    EXPECT_EQ(run("", fmt::format("sh -c '\"$0\" cache --json {}'", ending)).exit_code, 0);
    EXPECT_THAT(scratch.read("log"), ::testing::AllOf(StartsWith("yesterday\n{"), EndsWith("}\n")))
        << ending;
  }
  expect_error("cache --json /dev/fd/9", 2, "is not open for writing");
}

TEST_F(Overwriting, AClosedPipeOrDescriptorCostsNoFile) {
  // The command starts only once the reader has closed its end.
  EXPECT_EQ(
      run("", R"(bash -o pipefail -c '{ until [ -e gone ]; do sleep 0.01; done; )"
              R"("$0" predict --weights w data/val --csv all.csv; } | { exec <&-; touch gone; }')")
          .exit_code,
      0);
  EXPECT_EQ(lines_with_text(scratch.read("all.csv")).size(), 16U);
  EXPECT_EQ(
      run("", R"(sh -c '"$0" train --data data --steps 1 --out quiet <&- >&- 2>&-')").exit_code, 0);
  EXPECT_EQ(scratch.read("quiet/.lock"), "");
  EXPECT_EQ(run("", R"(sh -c '"$0" cache --json - >&-')").exit_code, 2);
  EXPECT_EQ(run("", R"(sh -c '"$0" cache >/dev/full')").exit_code, 1);
}

}  // namespace
}  // namespace residua::testing
