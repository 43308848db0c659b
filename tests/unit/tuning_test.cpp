// Tuning tables, their file, and how `pmpiaccel tune` arrives at them.
#include <fmt/format.h>
#include <sys/stat.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <fstream>

#include "base/error.h"
#include "folder.h"
#include "plan/selector.h"
#include "plan/tuning_file.h"
#include "property.h"
#include "tools/command/tune_output.h"
#include "tools/command/tune_survey.h"

namespace pmpiaccel {
namespace {

namespace fs = std::filesystem;
using command::merge_tables;
using command::write_table;
using plan::Tuning;
using enum Collective;
using enum Route;

constexpr const char* kSample = SOURCE_DIR "/tests/unit/tuning_format_1.toml";
constexpr std::optional<Route> kAuto;
constexpr int kAny = Tuning::kAny;

Tuning parse(std::string_view text) { return plan::parse_tuning(text, "t.toml").tuning; }

template <class Work>
void expect_error(Work work, std::string_view start) {
  std::string message = "no error";
  try {
    work();
  } catch (const Error& error) {
    message = error.what();
  }
  cr_expect(message.starts_with(start) && message.find('\n') == std::string::npos, "%s, not %s",
            message.c_str(), std::string(start).c_str());
}

void expect_mistake(const std::string& text, const std::string& line_and_cause) {
  expect_error([&] { parse(text); }, "t.toml:" + line_and_cause);
}

std::string repeated(std::string_view part, int times) {
  std::string text;
  while (times-- > 0) text += part;
  return text;
}

Tuning any_tuning() {
  Tuning tuning;
  for (int tables = between(1, 5); tables > 0; --tables) {
    const int ranks = between(0, 3);
    const Tuning::Scope scope{random_collective(), ranks, between(0, ranks == kAny ? 3 : ranks)};
    Tuning::Table table;
    for (std::int64_t from = between(0, 2); between(0, 5) > 0;
         from += std::int64_t{between(1, 3)} << between(0, 42)) {
      const auto route = static_cast<Route>(between<std::size_t>(0, kRouteNames.size() - 1));
      table.push_back({from, plan::has_route(scope.collective, route) ? route : kAuto});
    }
    tuning.set(scope, table);
  }
  return tuning;
}

std::string tables_of(const Tuning& tuning) {
  std::string text;
  for (const auto& [scope, table] : tuning.tables()) text += write_table(scope, table);
  return text;
}

// Of each route, from 1K on. 0 for one that was not measured.
Tuning::Table fit(const std::map<Route, std::vector<double>>& seconds) {
  std::vector<command::TimesAtSize> times(seconds.begin()->second.size());
  for (std::size_t index = 0; index < times.size(); ++index) {
    times[index].bytes = 1024 << index;
    for (const auto& [route, row] : seconds) {
      if (row[index] > 0) times[index].seconds[route] = row[index];
    }
  }
  return command::fit_ranges(times);
}

}  // namespace

Test(tuning, a_range_lasts_until_the_next) {
  Tuning tuning;
  cr_assert(!tuning.route_for(allreduce, 4, 1, 100));
  tuning.set({allreduce}, {{100, ring}, {200, kAuto}, {300, nccl}});
  const std::pair<std::int64_t, std::optional<Route>> cases[] = {
      {99, kAuto}, {100, ring}, {199, ring}, {200, kAuto}, {300, nccl}, {INT64_MAX, nccl}};
  for (const auto& [bytes, route] : cases)
    cr_expect(tuning.route_for(allreduce, 4, 1, bytes) == route, "%ld", bytes);
  cr_assert(!tuning.route_for(alltoallv, 4, 1, 100));
}

Test(tuning, only_the_most_specific_table_counts) {
  Tuning tuning;
  tuning.set({allreduce, kAny, kAny}, {{0, staged}});
  tuning.set({allreduce, kAny, 2}, {{0, bcube}});
  tuning.set({allreduce, 8, kAny}, {{0, nccl}});
  tuning.set({allreduce, 8, 1}, {{64, ring}});
  cr_expect(tuning.route_for(allreduce, 8, 1, 64) == ring);
  cr_expect(tuning.route_for(allreduce, 8, 1, 63) == kAuto);
  cr_expect(tuning.route_for(allreduce, 8, 2, 64) == nccl);
  cr_expect(tuning.route_for(allreduce, 6, 2, 64) == bcube);
  cr_expect(tuning.route_for(allreduce, 6, 3, 64) == staged);
}

Test(tuning, first_size_not_staged) {
  const auto first = [](const Tuning::Table& table) {
    Tuning tuning;
    tuning.set({allreduce}, table);
    return tuning.first_size_not_staged(allreduce, 4, 2, 1000);
  };
  cr_expect(Tuning().first_size_not_staged(allreduce, 4, 2, 1000) == 1000);
  cr_expect(first({{0, staged}}) == std::nullopt);
  cr_expect(first({{0, staged}, {10, bcube}, {20, staged}}) == 10);
  cr_expect(first({{0, staged}, {5000, nccl}}) == 5000);
  cr_expect(first({{0, staged}, {500, kAuto}}) == 1000);
  cr_expect(first({{1000, staged}, {5000, kAuto}}) == 5000);
  cr_expect(first({{1001, staged}}) == 1000);
}

Test(tuning_file, the_sample_of_format_1) {
  Tuning expected;
  expected.set({allreduce, 8, 1},
               {{0, oneshot}, {65536, twoshot}, {1572864, ring}, {16777216, kAuto}});
  expected.set({allreduce, kAny, 2}, {{0, staged}, {262144, hierarchical}});
  expected.set({alltoallv}, {{4096, nccl}});
  cr_assert(plan::read_tuning_file(kSample) == expected);
}

Test(tuning_file, spelling_makes_no_difference) {
  using boost::replace_all_copy;
  const std::string clean = plan::read_tuning_text(kSample);
  for (const std::string& text :
       {"\xEF\xBB\xBF" + clean, replace_all_copy(clean, "\n", "\r\n"),
        replace_all_copy(clean, "\n", " \t\n\n"), clean.substr(0, clean.size() - 1),
        boost::to_upper_copy(clean), replace_all_copy(clean, "\"", "'"),
        replace_all_copy(clean, "[[all", "[[MPI_All"), replace_all_copy(clean, "= \"", "= \" "),
        replace_all_copy(clean, "\"64K\"", "\"64 KiB\""),
        replace_all_copy(clean, "\"64K\"", "65_536"), clean + "# \xC2\xB5s, or in Latin-1 \xB5s",
        clean + "# " + repeated(".", 500)}) {
    cr_expect(text != clean && parse(text) == parse(clean), "%s", text.c_str());
  }
}

Test(tuning_file, a_mistake_gets_its_line_and_cause) {
  const std::string table = "format = 1\n[[allreduce]]\n";
  const std::pair<std::string, std::string> files[] = {
      {"", "1: a tuning file begins with the line format = 1"},
      {"\nformat = 2\n[gather]", "2: format 2 needs a later release"},
      {"format = '1'", "1: format must be 1"},
      {"Format = 1\nformat = 1", "2: format is given twice"},
      {std::string("\xFF\xFE"
                   "f\0o\0",
                   6),
       "1: this is not UTF-8"},
      {"format = 1\n\n[[scan]]", "3: unknown key \"scan\""},
      {"format = 1\n[=]", "2: Error while parsing key"},
      {"format = 1\nr\xC3\xB4le = 1", "2: only comments may go beyond ASCII"},
      {"# old Mac\rformat = 1\r", "1: lines must end in LF or CRLF"},
      {"format = n\n", "1: Error while parsing floating-point"},
      {"format = 1\n[allreduce]", "2: begin each table with [[allreduce]]"},
      {table, "2: this table has no ranges"},
      {table + "rank = 4", "3: unknown key \"rank\"; the keys here are ranks, nodes, ranges"},
      {table + "ranks = 0", "3: ranks must be a whole number"},
      {table + "nodes = 4294967297", "3: nodes must be a whole number"},
      {table + "ranks = 2\nnodes = 3", "4: nodes is 3, which is more than ranks"},
      {table + "Ranks = 2\nranks = 2", "4: ranks is given twice"},
      {table + "ranks = 2\nranks = 2", "4: Error while parsing key-value pair: cannot redefine"},
      {table + "ranges = 'ring'", "3: ranges must be a list"},
      {table + "ranges = []\n[[MPI_Allreduce]]\nranges = []", "4: the table at line 2 is for"},
      {"format = 1\n[[alltoallv]]\nranges = [{from = 0, route = 'ring'}]",
       "3: alltoallv has no route \"ring\"; the choices are auto, staged, nccl"}};
  for (const auto& [text, cause] : files) expect_mistake(text, cause);

  const std::pair<std::string, std::string> ranges[] = {
      {"'ring'", "a range looks like"},
      {"{from = 9}", "a range needs both"},
      {"{from = 9, to = 10, route = 'ring'}", "unknown key \"to\""},
      {"{from = 64K, route = 'ring'}", "64K needs quotes: \"64K\""},
      {"{route = 'ring', from = 1.5 MiB}", "1.5 MiB needs quotes"},
      {"{from = 9, route = nccl}", "nccl needs quotes"},
      {"{from = -1, route = 'ring'}", "from must be a size"},
      {"{from = 9.5, route = 'ring'}", "from must be a size"},
      {"{from = '64X', route = 'ring'}", "from must be a size"},
      {"{from = '65.536', route = 'ring'}", "from must be a size"},
      {"{from = '1,5M', route = 'ring'}", "from must be a size"},
      {"{from = '9999T', route = 'ring'}", "from must be a size"},
      {"{from = 8, route = 'ring'}", "sizes must rise from one range to the next, but 8 follows 8"},
      {"{from = 9, route = 3}", "route must be a name"},
      {"{from = 9, route = 'pmpi'}", "allreduce has no route \"pmpi\""},
      {R"({from = 9, route = "a\nb"})", R"(allreduce has no route "a\nb")"}};
  for (const auto& [range, cause] : ranges) {
    expect_mistake(fmt::format("{}ranges = [\n{{from = 8, route = 'nccl'}},\n{}\n]", table, range),
                   "5: " + cause);
  }
}

Test(tuning_file, deep_nesting_is_refused) {
  const std::string key = repeated("a.", 100000) + 'a';
  expect_mistake("format = 1\n" + key + " = 1", "2: nested too deeply");
  expect_mistake("format = 1\n[" + key + ']', "2: nested too deeply");
  expect_mistake("x = {a = '''\n#''', " + key + " = 1}", "2: nested too deeply");
  for (const char* opening : {"[", "{a="})
    expect_mistake("x = " + repeated(opening, 80000), "1: Error while parsing value: exceeded");
}

Test(tuning_file, any_damage_gives_a_table_or_a_message) {
  const std::string clean = plan::read_tuning_text(kSample);
  check_property([&] {
    constexpr std::string_view kLetters = "[]{}=,.\"'#\\\n\r -+_:0189eKx\xC3\xA0";
    std::string text = clean;
    for (int changes = between(1, 4); changes > 0; --changes) {
      text.replace(between<std::size_t>(0, text.size()), between(0, 3), between(0, 2),
                   kLetters[between<std::size_t>(0, kLetters.size() - 1)]);
    }
    try {
      const Tuning tuning = parse(text);
      RC_ASSERT(parse("format = 1\n" + tables_of(tuning)) == tuning);
    } catch (const Error& error) {
      RC_ASSERT(std::string_view(error.what()).starts_with("t.toml:"));
    }
  });
}

Test(tuning_file, only_small_regular_files_are_read, .timeout = 60) {
  const Folder folder;
  const std::string file = folder.path + "/file";
  const auto expect_refusal = [](const std::string& path, const char* cause) {
    expect_error([&] { plan::read_tuning_file(path); }, path + ": " + cause);
  };
  expect_refusal(file, "No such file");
  expect_refusal(folder.path, "is a directory");
  cr_assert_eq(mkfifo(file.c_str(), 0600), 0);
  expect_refusal(file, "is not a regular file");
  fs::remove(file);
  std::ofstream(file) << fmt::format("{:<{}}", "format = 1", plan::kMaxTuningBytes);
  cr_expect(plan::read_tuning_file(file) == Tuning());
  std::ofstream(file, std::ios::app) << '\n';
  expect_refusal(file, "larger than 256 KiB");
}

Test(tune, what_is_written_reads_back_and_replaces_only_its_own_scopes) {
  check_property([] {
    Tuning expected;
    std::string text;
    for (int runs = between(1, 3); runs > 0; --runs) {
      const Tuning added = any_tuning();
      for (const auto& [scope, table] : added.tables()) expected.set(scope, table);
      text = merge_tables(text, tables_of(added), "t.toml");
      RC_ASSERT(parse(text) == expected);
    }
  });
}

Test(tune, comments_stay_or_go_with_their_table) {
  const std::string start = "# top\nformat = 1\n\n";
  const std::string old = "# old\n[[allreduce]]\nranks = 2\n# old too\nranges = []\n\n";
  const std::string other = "# other\n[[MPI_Allreduce]] # mine\nranges = [ ]\n";
  const std::string added = "# new\n" + write_table({allreduce, 2}, {{0, ring}});
  const std::string merged = merge_tables(start + old + other, added, "t.toml");
  cr_expect(merged == start + other + '\n' + added, "%s", merged.c_str());
  cr_expect(merge_tables(merged, added, "t.toml") == merged);
}

Test(tune, inline_tables_are_kept_too) {
  const Tuning merged =
      parse(merge_tables("format = 1\nallreduce = [{ranks = 2, ranges = []}, {ranges = []}]",
                         write_table({allreduce, 2}, {{0, ring}}), "t.toml"));
  cr_expect(merged.tables().size() == 2 && merged.route_for(allreduce, 2, 1, 0) == ring);
}

Test(tune, a_file_keeps_its_links_and_permissions) {
  const Folder folder;
  const std::string file = folder.path + "/file";
  const std::string link = folder.path + "/link";
  constexpr auto kPermissions = fs::perms::owner_all | fs::perms::group_write;
  fs::create_symlink("file", link);
  const command::TuningOutput output(link);
  std::ofstream(file) << "format = 1\n" << write_table({alltoallv}, {});  // as another job might
  fs::permissions(file, kPermissions);
  output.add(write_table({allreduce}, {}));
  cr_expect_eq(plan::read_tuning_file(file).tables().size(), 2);
  cr_expect(fs::is_symlink(link) && fs::status(file).permissions() == kPermissions);
  cr_expect_eq(std::distance(fs::directory_iterator(folder.path), {}), 2);
}

Test(tune, ranges_follow_clear_differences_only) {
  using Table = Tuning::Table;
  cr_expect(fit({{oneshot, {1, 2, 4, 8}}, {nccl, {3, 3, 3, 4}}}) ==
            (Table{{1024, oneshot}, {4096, nccl}, {16384, kAuto}}));
  // Two routes that take turns to be a little ahead.
  cr_expect(fit({{ring, {10, 22, 40, 88, 160}}, {nccl, {11, 20, 44, 80, 176}}}) ==
            (Table{{1024, ring}, {32768, kAuto}}));
  // One disturbed time.
  cr_expect(fit({{ring, {1, 1, 9, 1, 1}}, {nccl, {2, 2, 2, 2, 2}}}) ==
            (Table{{1024, ring}, {32768, kAuto}}));
  // A route is never named at a size that it didn't serve.
  cr_expect(fit({{shared, {1, 0, 1}}, {staged, {9, 9, 9}}}) ==
            (Table{{1024, shared}, {2048, staged}, {4096, shared}, {8192, kAuto}}));
  cr_expect(command::fit_ranges({{8, {{ring, 1}}}}) == (Table{{0, ring}, {16, kAuto}}));
}

Test(tune, a_hopeless_route_waits_until_the_others_are_as_slow) {
  command::Survey survey(allreduce);
  std::vector<std::int64_t> netring_sizes;
  for (std::int64_t bytes = 1; bytes <= 64; bytes *= 2) {
    survey.add_size(bytes, [&](Route route) -> command::RouteTime {
      if (route == staged) return {static_cast<double>(bytes)};
      if (route != netring) return {.refusal = "not here"};
      netring_sizes.push_back(bytes);
      return {40};
    });
  }
  cr_expect(netring_sizes == (std::vector<std::int64_t>{1, 16, 32, 64}));
  cr_expect_eq(survey.refusals().size(), survey.routes() - 2);
  cr_expect(survey.latest_ranking().starts_with("netring"));
}

}  // namespace pmpiaccel
