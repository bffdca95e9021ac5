#include "dat/conf_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

#include "dat/build_config.h"
#include "dat/install_tree.h"

namespace dat {
namespace {

struct FileCloser {
  void operator()(FILE* file) const { fclose(file); }
};

Conf unreadable(int error) {
  if (error == ENOMEM) throw std::bad_alloc();
  return {.problems = {{0, std::string("cannot read the file: ") + strerror(error)}}};
}

Conf parse_file(const char* path) {
  const std::unique_ptr<FILE, FileCloser> file(fopen(path, "re"));
  if (!file) return unreadable(errno);
  std::string text;
  while (text.size() <= kMaxConfBytes && !feof(file.get())) {
    char block[4096];
    text.append(block, fread(block, 1, sizeof block, file.get()));
    if (ferror(file.get()) && errno != EINTR) return unreadable(errno);
  }
  return parse_conf(text);
}

// Container images hold an empty file or folder where a dat.conf may be mounted; that is no configuration.
bool holds_file(const char* path) {
  struct stat status {};
  return stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0;
}

// The file names libraries to load, so a set-user-id program must not take it from its caller.
const char* chosen_override() { return secure_getenv("DAT_OVERRIDE"); }

}  // namespace

std::string ConfFile::describe(const ConfProblem& problem) const {
  if (problem.line != 0) return path + ':' + std::to_string(problem.line) + ": " + problem.cause;
  return path + (origin == ConfOrigin::Override ? " (DAT_OVERRIDE): " : ": ") + problem.cause;
}

ConfFile read_conf(const char* override_path, std::span<const char* const> places) {
  if (override_path && *override_path)
    return {parse_file(override_path), ConfOrigin::Override, override_path};
  for (const char* path : places)
    if (holds_file(path)) return {parse_file(path), ConfOrigin::Search, path};
  return {parse_conf(kShippedConf), ConfOrigin::BuiltIn, "the built-in dat.conf"};
}

ConfFile read_conf() {
  const std::string installed = installed_conf_path();
  const char* const places[] = {installed.c_str(), "/etc/dat.conf", "/etc/rdma/dat.conf"};
  return read_conf(chosen_override(), places);
}

ConfFile read_dat12_conf(const char* override_path, std::span<const char* const> places) {
  const auto place =
      override_path && *override_path ? places.end() : std::ranges::find_if(places, holds_file);
  if (place == places.end()) return {};
  ConfFile file{parse_file(*place), ConfOrigin::Search, *place};
  std::erase_if(file.entries, [](const ConfEntry& line) { return line.major != 1; });
  return file;
}

ConfFile read_dat12_conf() {
  static constexpr const char* kPlaces[] = {"/etc/rdma/compat-dapl/dat.conf",
                                            "/etc/ofed/compat-dapl/dat.conf"};
  return read_dat12_conf(chosen_override(), kPlaces);
}

}  // namespace dat
