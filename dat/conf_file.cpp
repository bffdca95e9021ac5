#include "dat/conf_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <unordered_map>
#include <utility>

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

// Remembers the files that it has seen, since one may be reached by two paths.
class FileFinder {
 public:
  // Container images hold an empty file or folder where a dat.conf may be mounted; that is no configuration.
  bool finds_new_file(const char* path) {
    struct stat status {};
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return false;
    const std::pair identity(status.st_dev, status.st_ino);
    if (std::ranges::find(seen_, identity) != seen_.end()) return false;
    seen_.push_back(identity);
    return true;
  }

 private:
  std::vector<std::pair<dev_t, ino_t>> seen_;
};

// A bad line keeps its name too. Otherwise a slip in a line that points ofa-v2-ib0 elsewhere would start the
// job on the port that a later file gives that name.
void shadow_repeated_names(ConfFiles& files) {
  using Owners = std::unordered_map<std::string, std::pair<size_t, unsigned>>;
  Owners owners;
  Owners dat12_owners;
  for (size_t index = 0; index < files.size(); ++index) {
    ConfFile& file = files[index];
    for (ConfEntry& entry : std::exchange(file.entries, {})) {
      const Owners& rivals = entry.major == 1 && dat12_owners.contains(entry.name) ? dat12_owners : owners;
      if (const auto owner = rivals.find(entry.name); owner != rivals.end()) {
        file.shadowed.push_back({std::move(entry), owner->second.first, owner->second.second});
      } else {
        file.entries.push_back(std::move(entry));
      }
    }
    Owners& own = file.origin == ConfOrigin::Dat12 ? dat12_owners : owners;
    for (const ConfEntry& entry : file.entries)
      if (!entry.kernel) own.try_emplace(entry.name, index, entry.line);
    for (const ConfProblem& problem : file.problems) own.try_emplace(problem.name, index, problem.line);
  }
}

}  // namespace

std::string ConfFile::place(unsigned line) const { return path + ':' + std::to_string(line); }

std::string ConfFile::describe(const ConfProblem& problem) const {
  if (problem.line != 0) return place(problem.line) + ": " + problem.cause;
  return path + (origin == ConfOrigin::Override ? " (DAT_OVERRIDE): " : ": ") + problem.cause;
}

ConfFiles read_conf(const char* override_path, std::span<const char* const> places,
                    std::span<const char* const> dat12_places) {
  ConfFiles files;
  if (override_path && *override_path) {
    files.push_back({parse_file(override_path), ConfOrigin::Override, override_path});
    return files;
  }
  FileFinder finder;
  for (const char* path : places)
    if (finder.finds_new_file(path)) files.push_back({parse_file(path), ConfOrigin::Search, path});
  for (const char* path : dat12_places) {
    if (!finder.finds_new_file(path)) continue;
    ConfFile& file = *files.insert(files.begin(), {parse_file(path), ConfOrigin::Dat12, path});
    std::erase_if(file.entries, [](const ConfEntry& line) { return line.major != 1; });
    break;
  }
  files.push_back({parse_conf(kShippedConf), ConfOrigin::BuiltIn, "the built-in dat.conf"});
  shadow_repeated_names(files);
  return files;
}

ConfFiles read_conf() {
  const std::string installed = installed_conf_path();
  const char* const places[] = {installed.c_str(), "/etc/dat.conf", "/etc/rdma/dat.conf"};
  const char* const dat12_places[] = {"/etc/rdma/compat-dapl/dat.conf", "/etc/ofed/compat-dapl/dat.conf"};
  // The file names libraries to load, so a set-user-id program must not take it from its caller.
  return read_conf(secure_getenv("DAT_OVERRIDE"), places, dat12_places);
}

}  // namespace dat
