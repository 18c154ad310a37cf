// Seeded fuzzing of the text parsers. NEARHOP_FUZZ_ROUNDS makes it longer.
#include <gtest/gtest.h>
#include <nearhop/datasets/edge_source.h>
#include <nearhop/datasets/node_features.h>
#include <nearhop/datasets/node_labels.h>
#include <nearhop/datasets/tokenizer.h>
#include <nearhop/engine/error.h>
#include <nearhop/engine/parallel.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <map>
#include <mutex>
#include <random>

namespace nearhop {
namespace {

using Row = std::array<std::string, 2>;
using namespace std::string_view_literals;

constexpr std::array kFragments{
    ","sv,     ";"sv,          "\t"sv, " "sv,  "\n"sv, "\r"sv,   "\r\n"sv,     "\""sv,
    "\"\""sv,  "#"sv,          "%"sv,  "a"sv,  "7"sv,  "-1"sv,   "0,5"sv,      "1e99"sv,
    "nan"sv,   "source"sv,     "{"sv,  "\0"sv, "é"sv,  "\xFF"sv, "\x1F\x8B"sv, "\xEF\xBB\xBF"sv,
    "sep=;"sv, "99999999999"sv};

class Fuzz : public testing::Test {
 protected:
  void TearDown() override {
    std::filesystem::remove(path);
    set_num_threads(0);
  }

  static int rounds() {
    const char* const given = std::getenv("NEARHOP_FUZZ_ROUNDS");  // NOLINT(concurrency-mt-unsafe)
    return given != nullptr ? std::stoi(given) : 1500;
  }

  std::size_t below(std::size_t count) { return random() % count; }
  std::string_view fragment(std::size_t among = kFragments.size()) {
    return kFragments.at(below(among));
  }

  void save(const std::string& text) const {
    std::filesystem::remove(path);
    std::ofstream(path, std::ios::binary) << text;
  }

  // In the order of the file, and with the place of the last.
  std::vector<Row> read(const InputOptions& options, std::string* place = nullptr) {
    EdgeSource source({path}, options);
    std::mutex mutex;
    std::map<std::int64_t, std::vector<Row>> batches;
    source.read_all([&](const EdgeBatch& batch, int worker) {
      const std::scoped_lock lock(mutex);
      EXPECT_LT(worker, num_threads());
      EXPECT_EQ(batch.weight.size(), source.is_weighted() ? batch.src.size() : 0);
      std::vector<Row>& rows = batches[batch.sequence];
      for (std::int64_t i = 0; i < batch.size(); ++i)
        rows.push_back({std::string(batch.src[i]), std::string(batch.dst[i])});
      if (place != nullptr && batch.size() > 0 && batch.sequence == batches.rbegin()->first)
        *place = batch.place(batch.size() - 1);
    });
    std::vector<Row> rows;
    for (const auto& [sequence, part] : batches) {
      EXPECT_LT(sequence, std::ssize(batches));
      rows.insert(rows.end(), part.begin(), part.end());
    }
    EXPECT_EQ(source.summary().rows, std::ssize(rows));
    EXPECT_EQ(source.summary().files, std::vector{describe_file(path)});
    return rows;
  }

  std::mt19937 random{1};  // NOLINT(*random-generator-seed)
  std::filesystem::path path = testing::TempDir() + "nearhop_fuzz_" + std::to_string(getpid());
};

TEST_F(Fuzz, QuotedIdsSurviveBeingCutIntoPieces) {
  constexpr std::size_t kTextFragments = 19;
  for (const char delimiter : {',', ' '}) {
    std::vector<Row> rows(60'000);
    std::string text;
    std::int64_t last_line = 0;
    for (Row& row : rows) {
      if (&row == &rows.back()) last_line = count_lines(text) + 1;
      for (std::string& id : row) {
        for (std::size_t count = 1 + below(4); count > 0; --count) id += fragment(kTextFragments);
        const bool is_quoted = id.find_first_of(",\t \r\n\"#%") != std::string::npos;
        if (is_quoted) text += '"';
        for (const char c : id) text.append(c == '"' ? 2 : 1, c);
        if (is_quoted) text += '"';
        text += &id == row.data() ? std::string_view(&delimiter, 1) : kFragments.at(4 + below(3));
      }
    }
    save(text);
    set_num_threads(delimiter == ',' ? 1 : 3);
    std::string place;
    EXPECT_TRUE(read({.header = false, .delimiter = delimiter, .buffer_bytes = 1}, &place) == rows);
    EXPECT_EQ(place, path.string() + ": line " + std::to_string(last_line));
  }
}

TEST_F(Fuzz, NoCutChangesARow) {
  const auto rows_of = [](std::string_view text, char delimiter) {
    PaddedText padded;
    padded.assign(text);
    Tokenizer tokenizer;
    std::vector<std::vector<std::string>> rows;
    for (tokenizer.start(padded, delimiter); !tokenizer.at_end();) {
      const auto fields = tokenizer.next_row();
      rows.emplace_back(fields.begin(), fields.end());
    }
    return rows;
  };
  for (int round = 0; round < 10 * rounds(); ++round) {
    std::string text;
    for (std::size_t count = below(40); count > 0; --count)
      text += fragment(round % 2 == 0 ? 12 : kFragments.size());
    const char delimiter = fragment(4)[0];
    PaddedText start;
    start.assign(text.substr(0, below(text.size() + 1)));
    const std::int64_t cut = whole_rows(start, delimiter);
    auto rows = rows_of(text.substr(0, cut), delimiter);
    std::ranges::move(rows_of(text.substr(cut), delimiter), std::back_inserter(rows));
    ASSERT_EQ(rows, rows_of(text, delimiter)) << testing::PrintToString(text) << " at " << cut;
  }
}

TEST_F(Fuzz, DamagedFilesAreReadOrRefused) {
  constexpr std::array kSeeds{
      "Title\n\nsource,target,weight\n\"a,b\",c,0.5\nc,d,2\n"sv,
      "# From\tTo\n1\t2\n2\t3\n#3\t4\n"sv,
      "sep=;\r\n;id;x;label\r\n0;a;0,5;cat\r\n1;b;1.234;dog\r\n"sv,
      "1 2 {}\n2 3 {'a': 1}\n"sv,
      "\xFF\xFE\x61\0,\0\x62\0\n\0"sv,
      "\x1F\x8B\x08\0\0\0\0\0\0\x03\x33\x54\x30\xE2\x02\0\x57\xBB\x3B\x5C\x04\0\0\0"sv,
      "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 0.5\n3 3 1\n"sv,
      "%%MatrixMarket matrix array integer skew-symmetric\n3 3\n1\n2\n3\n"sv};
  int accepted = 0;
  for (int round = 0; round < rounds(); ++round) {
    std::string text(kSeeds.at(round % kSeeds.size()));
    for (std::size_t count = below(5); count > 0; --count)
      text.replace(below(text.size() + 1), below(below(12) + 1), below(4) == 0 ? "" : fragment());
    save(text);
    SCOPED_TRACE(testing::PrintToString(text));
    const InputOptions options{.max_bad_rows = static_cast<std::int64_t>(below(3))};
    try {
      const std::size_t reader = below(4);
      if (reader == 0) read_labels(path, options);
      if (reader == 1) read_node_features({.features = path});
      for (const Row& row : reader > 1 ? read(options) : std::vector<Row>())
        EXPECT_FALSE(row[0].empty() || row[1].empty() || row[0].find('\0') != std::string::npos);
      ++accepted;
    } catch (const FileError& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with(path.string())) << error.what();
    }
  }
  EXPECT_GT(accepted, rounds() / 10);
  EXPECT_LT(accepted, rounds() * 9 / 10);
}

}  // namespace
}  // namespace nearhop
