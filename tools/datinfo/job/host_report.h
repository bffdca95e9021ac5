// Reads what "datinfo --all --json" has printed on any number of hosts.
//
// Launchers cut long lines and mix the output of their tasks. So a host's report is many short lines, each a
// flat JSON object that begins with the name of its report. Its "type" is "host" for the first line, then
// "address", "process" or "connection", and "end" for the last, which counts them. The connections of a
// process follow it. process/show_all.cpp writes them.
#pragma once

#include <cstdint>
#include <deque>
#include <istream>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "dapl/base/launcher.h"

namespace datinfo {

inline constexpr uint64_t kHostReportFormat = 1;

// Stands for a text that many records repeat. The empty text is 0.
using Symbol = uint32_t;

class SymbolTable {
 public:
  SymbolTable() { intern(""); }
  Symbol intern(std::string_view text);
  const std::string& operator[](Symbol symbol) const { return texts_[symbol]; }

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, Symbol> symbols_;
};

struct JobProcess;

// One end of a connection.
struct JobConnection {
  enum class State : uint8_t { Connecting, Connected, Closed, Lost, Broken };

  State state = State::Connected;
  bool active = false;
  bool moving = false;
  bool reading = false;  // the program reads the EVD of its receives
  bool stuck = false;    // its handshake, or requests that the program polls for
  bool refused = false;
  bool lacks_receive = false;
  Symbol address = 0;
  Symbol peer_address = 0;
  Symbol peer_host = 0;  // this and the next two only where the handshake carries them
  int32_t peer_pid = 0;
  int32_t peer_rank = dapl::kNoRank;
  uint64_t qualifier = 0;
  uint64_t port = 0;
  uint64_t outstanding = 0;
  uint64_t receives_posted = 0;
  uint64_t sent = 0;
  uint64_t received = 0;

  const JobProcess* peer = nullptr;  // set by join_connections()
};

struct JobProcess {
  enum class State : uint8_t { Moving, Waiting, NoCall, Stopped, Frozen, Unknown };

  bool answered() const { return state <= State::NoCall; }

  State state = State::Unknown;
  bool device_failed = false;
  bool not_accepting = false;
  Symbol host = 0;
  int32_t pid = 0;
  Symbol own_host = 0;  // these two are what its peers know it by
  int32_t own_pid = 0;
  dapl::JobPlace place;
  std::vector<JobConnection> connections;
};

struct HostReport {
  Symbol host = 0;
  std::vector<Symbol> addresses;
  std::vector<JobProcess> processes;
};

struct Job {
  SymbolTable symbols;
  std::vector<HostReport> hosts;     // no process is in two of them
  std::vector<std::string> skipped;  // a sentence for each report or input that is damaged
};

class JobReader {
 public:
  // `name` is for messages.
  void read(std::istream& input, const std::string& name);
  void skip(const std::string& sentence) { job_.skipped.push_back(sentence); }
  Job finish() &&;

 private:
  class Record;
  struct PartialReport {
    std::string name;
    HostReport report;
    uint64_t lines = 0;
    bool ended = false;
    const char* damage = nullptr;
  };

  void add(const Record& record);
  const char* add_to(PartialReport& partial, const Record& record);

  Job job_;
  std::deque<PartialReport> reports_;
  std::unordered_map<std::string, PartialReport*> open_reports_;  // by name
};

}  // namespace datinfo
