// No function is left out. Linked last, so that it runs after the tests whose record it reads.
#include <dlfcn.h>
#include <link.h>

#include "test/support/adapter_test.h"
#include "test/support/process.h"

namespace support {
namespace {

std::vector<std::string> functions_of_the_registry() {
  Dl_info library{};
  if (dladdr(dlsym(RTLD_DEFAULT, "dat_strerror"), &library) == 0) fail("libdat2 is not loaded");
  const std::string image = read_file(library.dli_fname);
  const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(image.data());
  const auto* sections = reinterpret_cast<const ElfW(Shdr)*>(image.data() + header->e_shoff);

  std::vector<std::string> functions;
  for (const auto* table = sections; table != sections + header->e_shnum; ++table) {
    if (table->sh_type != SHT_DYNSYM) continue;
    const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(image.data() + table->sh_offset);
    for (size_t i = 0; i < table->sh_size / sizeof *symbols; ++i) {
      if (ELF64_ST_TYPE(symbols[i].st_info) != STT_FUNC || symbols[i].st_shndx == SHN_UNDEF) continue;
      const std::string name = image.data() + sections[table->sh_link].sh_offset + symbols[i].st_name;
      // Those that only libdat.so.1 calls are tested through it.
      if (!name.starts_with("udapl_dat12_")) functions.push_back(name);
    }
  }
  return functions;
}

bool is_offered(const std::string& function, const Adapter& ia) {
  const auto mentions = [&](const char* word) { return function.find(word) != std::string::npos; };
  if (mentions("rmr") || mentions("invalidate")) return ia.limits().max_rmrs > 0;
  if (mentions("srq") || mentions("watermark")) return ia.provider().srq_supported == DAT_TRUE;
  if (mentions("csp") || mentions("common")) return ia.supports("DAT_COMMON_SERVICE_POINTS");
  return true;
}

ADAPTER_SUITE(Completeness, HostTest);

TEST_P(Completeness, EveryFunctionWasSeenToWorkAndToRefuse) {
  const testing::UnitTest& run = *testing::UnitTest::GetInstance();
  if (run.test_to_run_count() != run.total_test_count() || GTEST_FLAG_GET(shuffle)) {
    GTEST_SKIP() << "needs the whole suite, in order";
  }
  const std::vector<std::string> functions = functions_of_the_registry();
  EXPECT_EQ(functions.size(), 84U);
  for (const std::string& function : functions) {
    EXPECT_TRUE(seen_to_succeed(function) || !is_offered(function, ia)) << function;
    EXPECT_TRUE(seen_to_refuse(function)) << function;
  }
}

}  // namespace
}  // namespace support
