// The syntax of dat.conf, and where the file is found.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <sstream>

#include "dat/conf_file.h"
#include "test/registry/harness.h"

namespace {

using namespace std::string_literals;

std::string line(const std::string& name) {
  return name + R"( u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "ib0 0" "")";
}

std::string summary(const dat::ConfEntry& entry) {
  return entry.name + '|' + std::to_string(entry.major) + '.' + std::to_string(entry.minor) + '|' +
         (entry.thread_safe ? "safe|" : "") + (entry.enabled() ? "" : "off|") + entry.library + '|' +
         entry.parameters;
}

Lines summaries(const std::string& text) {
  const dat::Conf conf = dat::parse_conf(text);
  Lines found;
  for (const auto& entry : conf.entries) found.push_back(summary(entry));
  for (const auto& problem : conf.problems) found.push_back("problem: " + problem.cause);
  return found;
}

TEST(ConfSyntax, ReadsLinesFromTheField) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(ofa-v2-mlx5_0-1u u2.0 nonthreadsafe default libdaploucm.so.2 dapl.2.0 "mlx5_0 1" "")",
       "ofa-v2-mlx5_0-1u|2.0|libdaploucm.so.2|mlx5_0 1"},
      {R"(ofa-v2-eth2 u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "eth2 2" "")",
       "ofa-v2-eth2|2.0|libdaplofa.so.2|eth2 2"},
      {R"(ofa-v2-ib0 u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "172.16.1.3" "")",
       "ofa-v2-ib0|2.0|libdaplofa.so.2|172.16.1.3"},
      {R"(  ofa-v2-mic0 u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "mic0:ib 1" "")",
       "ofa-v2-mic0|2.0|libdaplofa.so.2|mic0:ib 1"},
      {R"(OpenIB-bond u1.2 nonthreadsafe default /usr/local/ofed/lib64/libdaplcma.so dapl.1.2 "bond0 0" "")",
       "OpenIB-bond|1.2|/usr/local/ofed/lib64/libdaplcma.so|bond0 0"},
      {R"(InfiniHost0 u1.1 nonthreadsafe default /lib64/libdapl.so ri.1.1 " " " ")",
       "InfiniHost0|1.1|/lib64/libdapl.so| "},
      {R"(ibd0  u1.2  nonthreadsafe  default  udapl_tavor.so.1  SUNW.1.0  " "  "driver_name=tavor")",
       "ibd0|1.2|udapl_tavor.so.1| "},
      {R"(ND0 u2.0 nonthreadsafe default C:\Windows\system32\dapl2-ND.dll ri.2.0 "ND0 1" "")",
       R"(ND0|2.0|C:\Windows\system32\dapl2-ND.dll|ND0 1)"},
      {R"(hca0 u2.0 nonthreadsafe default /usr/lib/libdapl2.a(shr_64.o) IBM.1.1 "/dev/iba0 1 ib0" " ")",
       "hca0|2.0|/usr/lib/libdapl2.a(shr_64.o)|/dev/iba0 1 ib0"},
      {R"("a b" u2.0 threadsafe default l#.so d.2.0 "x\"#\\y""")", R"(a b|2.0|safe|l#.so|x"#\y)"},
      {R"(a u2.0 nonthreadsafeX defaults l d.2.0 "" "")", "a|2.0|l|"},
      {R"(a u2.0 nonthreadsafe nondefault l d.2.0 "" "")", "a|2.0|off|l|"},
      {R"(a k2.0 nonthreadsafe default l d.2.0 "" "")", "a|2.0|off|l|"}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(summaries(text), Lines{expected});
}

TEST(ConfSyntax, AcceptsFilesAsPeopleSaveThem) {
  const Lines expected{"a|2.0|libdaplofa.so.2|ib0 0", "b|2.0|libdaplofa.so.2|ib0 0"};
  const std::string a = line("a") + '\n';
  for (const std::string& text : {
           a + line("b"),
           line("a") + "\r\n\r\n" + line("b") + "\r\n",
           line("a") + '\r' + line("b") + '\r',
           "\uFEFF" + a + "\uFEFF" + line("b"),
           "# caf\xe9 \"\n \t\n" + line("a") + " # \"remark\n" + line("b") + "#remark",
           a + "\tb\tU2.0\tNonThreadSafe  DEFAULT\tlibdaplofa.so.2 \t DAPL.2.0\t\"ib0 0\"\t\"\"\t",
           a + "b\u00A0u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 \u201Cib0\u00A00\u201D "
               "\u201C\u201D",
           a + "b\u3000u2.0\u2009nonthreadsafe\u202Fdefault libdaplofa.so.2 dapl.2.0 \u201Eib0 0\u201C \"\"",
       })
    EXPECT_EQ(summaries(text), expected) << text;
}

TEST(ConfSyntax, ABadLineIsNamedAndCostsNoOtherEntry) {
  const std::pair<std::string, const char*> cases[] = {
      {R"(x u2.0 nonthreadsafe default l d.2.0 "ib0 0")", "expected 8 fields, found 7"},
      {R"(x u2.0 nonthreadsafe default l d.2.0 ib0 0 "")", "expected 8 fields, found 9"},
      {R"(x u2.0 nonthreadsafe default l d.2.0 "ib0)", "quote is not closed"},
      {R"(x u2.0 nonthreadsafe default l d.2.0 "ib0\)", "quote is not closed"},
      {R"(x u2.0 nonthreadsafe default l \)", "does not continue"},
      {line(std::string(256, 'n')), "256 bytes"},
      {line("\"\""), "name is empty"},
      {line("x\0y"s), "NUL"},
      {line("x") + std::string(4096, ' '), "4 KiB"},
      {R"(x 2.0 nonthreadsafe default l d.2.0 "" "")", "\"2.0\" is not an API version"},
      {R"(x "" nonthreadsafe default l d.2.0 "" "")", "\"\" is not an API version"},
      {R"(x u4294967298.0 nonthreadsafe default l d.2.0 "" "")", "API version"},
      {R"(x u2.0 non default l d.2.0 "" "")", "\"non\" is neither threadsafe"},
      {"x u2.0 threadsafe \x1b[2J l d.2.0 a b", "\"?[2J\" is neither default"},
      {R"(x u2.0 threadsafe default "" d.2.0 "" "")", "library is empty"},
      {R"(x u2.0 threadsafe default l dapl "" "")", "provider version"}};
  for (const auto& [bad, cause] : cases) {
    const dat::Conf conf = dat::parse_conf(line("a") + "\r\n" + bad + '\n' + line("b"));
    ASSERT_EQ(conf.entries.size(), 2U) << bad;
    EXPECT_EQ(conf.entries[1].line, 3U);
    ASSERT_EQ(conf.problems.size(), 1U) << bad;
    EXPECT_EQ(conf.problems[0].line, 2U);
    EXPECT_MENTIONS(conf.problems[0].cause, cause);
  }
}

TEST(ConfSyntax, LimitsAreExact) {
  EXPECT_EQ(dat::parse_conf(line(std::string(255, 'n'))).entries.size(), 1U);
  std::string text = line("a");
  text.resize(4096, ' ');
  text.resize(1 << 20, '\n');
  EXPECT_EQ(summaries(text), Lines{"a|2.0|libdaplofa.so.2|ib0 0"});
  EXPECT_EQ(summaries(text + '\n'), Lines{"problem: the file is larger than the limit of 1 MiB"});
}

TEST(ConfSyntax, Utf16IsRefusedWithTheRemedy) {
  EXPECT_EQ(summaries("\xff\xfe#\0\n\0"s), Lines{"problem: the file is UTF-16; save it as UTF-8"});
}

// The parameters of each line of that name which is in force, after the index of its file.
Lines in_force(const dat::ConfFiles& files, const std::string& name) {
  Lines found;
  for (size_t i = 0; i < files.size(); ++i)
    for (const dat::ConfEntry& entry : files[i].entries)
      if (entry.name == name) found.push_back(std::to_string(i) + ": " + entry.parameters);
  return found;
}

TEST(ConfSearch, ReadsEachFileOnceInOrderAndThenTheShippedEntries) {
  const Scratch scratch;
  ASSERT_EQ(mkdir(scratch.path("folder").c_str(), 0700), 0);
  ASSERT_EQ(symlink("first", scratch.path("link").c_str()), 0);
  const Lines paths{scratch.path("missing"), scratch.write("empty", ""),
                    scratch.path("folder"),  scratch.write("first", line("a")),
                    scratch.path("link"),    scratch.write("second", line("b"))};
  std::vector<const char*> places;
  for (const std::string& path : paths) places.push_back(path.c_str());
  const dat::ConfFiles files = dat::read_conf("", places);
  ASSERT_EQ(files.size(), 3U);
  EXPECT_EQ(files[0].path, paths[3]);
  EXPECT_EQ(in_force(files, "a"), Lines{"0: ib0 0"});
  EXPECT_EQ(in_force(files, "b"), Lines{"1: ib0 0"});
  EXPECT_EQ(in_force(files, "ofa-v2-soft"), Lines{"2: lo 0"});

  const dat::ConfFiles overridden = dat::read_conf(places[5], places, places);
  ASSERT_EQ(overridden.size(), 1U);
  EXPECT_EQ(in_force(overridden, "b"), Lines{"0: ib0 0"});
}

TEST(ConfSearch, TheFirstFileThatHasANameKeepsIt) {
  const Scratch scratch;
  const Lines paths{
      scratch.write("own", stub_line("both", "own") + stub_line("both", "spare")),
      scratch.write("site", stub_line("both", "site", "u2.0 threadsafe default") +
                                stub_line("ofa-v2-ib0", "site") + stub_line("OpenIB-cma", "site") +
                                stub_line("ofa-v2-soft", "off", "u2.0 nonthreadsafe nondefault") +
                                stub_line("ofa-v2-auto", "kernel", "k2.0 nonthreadsafe default") +
                                "ofa-v2-ib1 u2.0 nonthreadsafe default l d.2.0 \"a slip\n")};
  const char* places[] = {paths[0].c_str(), paths[1].c_str()};
  const dat::ConfFiles files = dat::read_conf(nullptr, places);
  EXPECT_EQ(in_force(files, "both"), (Lines{"0: own", "0: spare"}));
  EXPECT_EQ(in_force(files, "ofa-v2-ib0"), Lines{"1: site"});
  EXPECT_EQ(in_force(files, "OpenIB-cma"), Lines{"1: site"});
  EXPECT_EQ(in_force(files, "ofa-v2-soft"), Lines{"1: off"});
  EXPECT_EQ(in_force(files, "ofa-v2-auto"), (Lines{"1: kernel", "2: auto 0"}));
  EXPECT_EQ(in_force(files, "ofa-v2-ib1"), Lines{});
  ASSERT_EQ(files[1].shadowed.size(), 1U);
  const dat::ShadowedEntry& hidden = files[1].shadowed[0];
  EXPECT_EQ(hidden.entry.parameters, "site");
  EXPECT_EQ(files[hidden.by_file].place(hidden.by_line), paths[0] + ":1");
}

TEST(ConfSearch, TheFileForDat12GivesAndShadowsOnlyEntriesOfThatVersion) {
  const Scratch scratch;
  const std::string for_12 = "u1.2 nonthreadsafe default";
  const Lines paths{scratch.path("missing"),
                    scratch.write("first", stub_line("new") + stub_line("OpenIB-cma", "own", for_12) +
                                               stub_line("ofa-v2-ib0", "own", for_12)),
                    scratch.write("second", stub_line("unread", "", for_12))};
  const char* places[] = {paths[0].c_str(), paths[1].c_str(), paths[2].c_str()};
  const dat::ConfFiles files = dat::read_conf(nullptr, {}, places);
  ASSERT_EQ(files.size(), 2U);
  EXPECT_EQ(files[0].origin, dat::ConfOrigin::Dat12);
  EXPECT_EQ(in_force(files, "new"), Lines{});
  EXPECT_EQ(in_force(files, "OpenIB-cma"), Lines{"0: own"});
  EXPECT_EQ(in_force(files, "ofa-v2-ib0"), (Lines{"0: own", "1: ib0 0"}));
}

TEST(ConfSearch, ABadOverrideIsAnErrorWithNoFallBack) {
  const std::pair<const char*, const char*> cases[] = {
      {"/no/such/dat.conf", "/no/such/dat.conf (DAT_OVERRIDE): cannot read the file: No such file"},
      {"/", "Is a directory"},
      {"/dev/zero", "larger than the limit"}};
  for (const auto& [path, message] : cases) {
    const dat::ConfFile conf = dat::read_conf(path, {}).at(0);
    EXPECT_TRUE(conf.entries.empty());
    EXPECT_MENTIONS(conf.describe(conf.problems.at(0)), message);
  }
}

TEST(ConfSearch, WithNoFileTheShippedEntriesApplyHardwareFirst) {
  const dat::ConfFile conf = dat::read_conf(nullptr, {}).at(0);
  EXPECT_EQ(conf.origin, dat::ConfOrigin::BuiltIn);
  EXPECT_TRUE(conf.problems.empty());
  ASSERT_GT(conf.entries.size(), 3U);
  EXPECT_EQ(summary(conf.entries[0]), "ofa-v2-mlx4_0-1|2.0|libdaploscm.so.2|mlx4_0 1");
  EXPECT_EQ(summary(conf.entries[1]), "ofa-v2-mlx4_0-2|2.0|libdaploscm.so.2|mlx4_0 2");
  EXPECT_EQ(summary(conf.entries[2]), "ofa-v2-auto|2.0|libdaplofa.so.2|auto 0");
  EXPECT_EQ(summary(conf.entries.end()[-2]), "ofa-v2-soft|2.0|libdaplsoft.so.2|lo 0");
  EXPECT_EQ(summary(conf.entries.back()), "ofa-v2-soft-tcp|2.0|libdaplsoft.so.2|lo 0 tcp");
}

// Those files are regular enough for a stream to read, which is a second opinion on the parser.
Lines entries_by_stream(const std::string& path) {
  Lines found;
  std::ifstream file(path);
  for (std::string text; getline(file, text);) {
    std::string name, api, unused, library, parameters;
    std::istringstream(text) >> name >> api >> unused >> unused >> library >> unused >>
        std::quoted(parameters);
    if (name.empty() || name[0] == '#') continue;
    std::ostringstream entry;
    entry << name << '|' << api.substr(1) << '|' << library << '|' << parameters;
    found.push_back(entry.str());
  }
  return found;
}

Lines entries_of(const dat::ConfFile& file) {
  Lines found(file.entries.size());
  std::ranges::transform(file.entries, found.begin(), summary);
  return found;
}

TEST(ConfOfAnEarlierRelease, GivesTheSameEntriesAndEachIsStillShipped) {
  const Lines shipped = entries_of(dat::read_conf(nullptr, {}).at(0));
  for (const auto& [path, count] :
       {std::pair{RELEASES "/0.1.conf", 43U}, std::pair{RELEASES "/0.2.conf", 58U}}) {
    const Lines expected = entries_by_stream(path);
    EXPECT_EQ(expected.size(), count);
    const char* const places[] = {path};
    EXPECT_EQ(entries_of(dat::read_conf(path, {}).at(0)), expected);
    EXPECT_EQ(entries_of(dat::read_conf(nullptr, places).at(0)), expected);
    for (const std::string& entry : expected) EXPECT_EQ(std::ranges::count(shipped, entry), 1) << entry;
  }
}

}  // namespace
