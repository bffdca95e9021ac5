// Which adapters have a name, and which of them answers a consumer's request.
#pragma once

#include <dat2/dat_registry.h>

#include <list>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "dat/conf_file.h"
#include "dat/open_failure.h"
#include "dat/provider_library.h"

namespace dat {

// All lines of dat.conf that share a name, version and thread safety. The info and the lines never change.
struct Entry {
  DAT_PROVIDER_INFO info{};
  std::vector<const ConfEntry*> lines;  // In file order. None if only dat_registry_add_provider named it.
  bool built_in = false;                // Nobody wrote it in a file.

  ProviderLibrary library;
  const DAT_PROVIDER* provider = nullptr;
  unsigned uses = 0;
};

// Which library the program called: libdat2, or libdat.so.1.
enum class Api { Dat20, Dat12 };

// Whether a program can open the line through that library. Through libdat.so.1 it opens those of 2.0 too.
bool serves(const ConfEntry& line, Api api);

struct Request {
  const char* name;
  DAT_UINT32 major = DAT_VERSION_MAJOR;
  DAT_UINT32 minor = DAT_VERSION_MINOR;
  bool thread_safe = false;
  Api api = Api::Dat20;
};

// Entries are never removed and never move. Guarded by the registry's mutex.
class Catalog {
 public:
  explicit Catalog(ConfFiles files);

  // The entries that have a line, in file order.
  std::vector<const Entry*> list(Api api);
  Entry* find(const DAT_PROVIDER_INFO& key);
  Entry& find_or_add(const DAT_PROVIDER_INFO& key);

  // Name and version must match. Thread safety only decides between two such entries, since what dat.conf
  // says of it is often untrue: the provider is asked once it is open.
  Entry* match(const Request& request);

  // Says why nothing matches, and gives the code for it.
  DAT_RETURN explain_miss(const Request& request, OpenFailure& failure) const;

 private:
  // Name, major and minor version, and thread safety. The name is the entry's own.
  using Key = std::tuple<std::string_view, DAT_UINT32, DAT_UINT32, DAT_BOOLEAN>;
  struct KeyHash {
    size_t operator()(const Key& key) const;
  };
  static Key key_of(const DAT_PROVIDER_INFO& info);
  std::vector<const ConfFile*> files(Api api) const;
  Entry* match_version(const Request& request, DAT_UINT32 major, DAT_UINT32 minor);

  const ConfFiles files_;
  std::list<Entry> entries_;
  std::unordered_map<Key, Entry*, KeyHash> by_key_;
};

}  // namespace dat
