#include <nearhop/jobs/ranks/shards.h>

#include <fstream>
#include <future>
#include <set>
#include <sstream>

#include "ranks/on_ranks.h"
#include "support/expect.h"

namespace nearhop::test {
namespace {

namespace fs = std::filesystem;

std::string contents_of(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::multiset<std::string> contents_in(const fs::path& folder) {
  std::multiset<std::string> texts;
  for (const auto& entry : fs::directory_iterator(folder)) texts.insert(contents_of(entry.path()));
  return texts;
}

TEST(OnRanks, ShardsReplaceAllOfAnOlderOutputOnTheCpu) {
  on_ranks([](const Ranks& ranks) {
    const TemporaryFolder folder;
    const fs::path output = fs::path(ranks.broadcast(folder.path().string())) / "out.csv.gz";
    const fs::path shards = output.string() + ".shards";
    const auto write = [&](const std::string& text, bool has_rows) {
      return write_shards(ranks, output, has_rows ? 1 : 0, [&](const fs::path& path) {
        EXPECT_TRUE(path.string().ends_with(".csv.gz"));
        std::ofstream(path) << text << ranks.rank();
      });
    };
    write("old", true);
    if (ranks.is_first()) {
      std::ofstream{output} << "a single process's";
      std::ofstream(shards / "notes") << "the user's";
    }
    const std::string manifest = contents_of(write("new", ranks.rank() != 1));

    std::multiset<std::string> expected{"the user's"};
    for (int rank = 0; rank < ranks.size(); ++rank) {
      if (rank != 1) expected.insert("new" + std::to_string(rank));
    }
    EXPECT_EQ(contents_in(shards), expected);
    EXPECT_FALSE(fs::exists(output));
    for (const auto& entry : fs::directory_iterator(shards)) {
      const std::string name = entry.path().filename();
      EXPECT_EQ(manifest.find("\"out.csv.gz.shards/" + name) != std::string::npos, name != "notes");
    }
    ranks.barrier();
  });
}

TEST(Shards, AFailedRunLeavesTheOlderOneOnTheCpu) {
  const TemporaryFolder folder;
  const fs::path output = folder.path() / "out.npz";
  fs::path old;
  const fs::path manifest = write_shards(
      alone(), output, 1, [&](const fs::path& path) { std::ofstream(old = path) << "old"; });
  const std::string listed = contents_of(manifest);
  const auto fail = [](const fs::path& path) {
    std::ofstream{path} << "half";
    throw Error("no space");
  };
  EXPECT_THAT([&] { write_shards(alone(), output, 1, fail); }, refuses<Error>("no space"));
  EXPECT_EQ(contents_of(manifest), listed);
  EXPECT_EQ(contents_of(old), "old");

  write_unsharded(output, [&] { std::ofstream{output} << "a single process's"; });
  EXPECT_EQ(contents_in(folder.path()), std::multiset<std::string>{"a single process's"});
}

TEST(Shards, ANameTooLongToHaveThemHasNoneToRemoveOnTheCpu) {
  const TemporaryFolder folder;
  const fs::path output = folder.path() / std::string(250, 'a');
  write_unsharded(output, [&] { std::ofstream{output} << "written"; });
  EXPECT_EQ(contents_in(folder.path()), std::multiset<std::string>{"written"});
}

TEST(Shards, TwoJobsWithOneOutputTakeTurnsOnTheCpu) {
  const TemporaryFolder folder;
  const fs::path output = folder.path() / "out.npz";
  const auto write_later = [&] {
    write_shards(alone(), output, 1, [](const fs::path& path) { std::ofstream{path} << "later"; });
  };
  const auto write_as_one_file = [&] {
    write_unsharded(output, [&] { std::ofstream{output} << "a single process's"; });
  };
  const auto shards_after = [&](const std::function<void()>& other_job) {
    std::future<void> other;
    const fs::path manifest = write_shards(alone(), output, 1, [&](const fs::path& path) {
      std::ofstream{path} << "earlier";
      other = std::async(std::launch::async, other_job);
      EXPECT_EQ(other.wait_for(std::chrono::milliseconds(100)), std::future_status::timeout);
    });
    other.get();
    EXPECT_TRUE(fs::exists(manifest) != fs::exists(output));
    return fs::exists(manifest) ? contents_in(shard_folder(output)) : contents_in(folder.path());
  };
  EXPECT_EQ(shards_after(write_later), std::multiset<std::string>{"later"});
  EXPECT_EQ(shards_after(write_as_one_file), std::multiset<std::string>{"a single process's"});

  // Ranks wait for a single process too, although there are no shards yet.
  std::future<void> ranks;
  write_unsharded(output, [&] {
    ranks = std::async(std::launch::async, write_later);
    EXPECT_EQ(ranks.wait_for(std::chrono::milliseconds(100)), std::future_status::timeout);
  });
  ranks.get();
  EXPECT_FALSE(fs::exists(output));
}

TEST(OnRanks, ShardsNeedAFolderThatAllRanksShareOnTheCpu) {
  on_ranks([](const Ranks& ranks) {
    if (ranks.size() == 1) return;
    const TemporaryFolder own;
    EXPECT_THAT([&] { require_shards_writable(ranks, own.path() / "out.npz"); },
                refuses<FileError>("rank 1 does not see"));
    EXPECT_TRUE(fs::is_empty(own.path()));
  });
}

}  // namespace
}  // namespace nearhop::test
