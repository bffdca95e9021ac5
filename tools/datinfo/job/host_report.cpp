#include "tools/datinfo/job/host_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "tools/datinfo/process/name_list.h"

namespace datinfo {
namespace {

// In the order of the enumerators.
constexpr std::array<std::string_view, 6> kProcessStates{"moving",  "waiting", "no_call",
                                                         "stopped", "frozen",  "unknown"};
constexpr std::array<std::string_view, 5> kConnectionStates{"connecting", "connected", "closed", "lost",
                                                            "broken"};

struct DamagedRecord : std::exception {};

template <class State, size_t Count>
State state_named(std::string_view name, const std::array<std::string_view, Count>& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw DamagedRecord();
  return static_cast<State>(found - names.begin());
}

}  // namespace

// One flat JSON object. A job has millions, so it is parsed without building a tree, into memory that is
// used again. The getters throw DamagedRecord for a value that is missing or of the wrong type.
class JobReader::Record final : nlohmann::json::json_sax_t {
 public:
  bool parse(std::string_view line) {
    count_ = 0;
    depth_ = 0;
    return nlohmann::json::sax_parse(line, static_cast<nlohmann::json::json_sax_t*>(this)) && has("report") &&
           find("report")->type == Type::Text;
  }

  bool has(std::string_view name) const { return find(name) != nullptr; }
  const std::string& text(std::string_view name) const { return get(name, Type::Text).text; }
  uint64_t number(std::string_view name) const { return get(name, Type::Number).number; }
  int32_t small_number(std::string_view name) const {
    if (number(name) > INT32_MAX) throw DamagedRecord();
    return static_cast<int32_t>(number(name));
  }
  int32_t rank(std::string_view name) const { return has(name) ? small_number(name) : dapl::kNoRank; }
  bool flag(std::string_view name) const { return has(name) && get(name, Type::Flag).number != 0; }

 private:
  enum class Type { Null, Flag, Number, Text, Other };
  struct Field {
    std::string name;
    Type type = Type::Null;
    uint64_t number = 0;
    std::string text;
  };

  const Field* find(std::string_view name) const {
    for (size_t i = 0; i < count_; ++i) {
      if (fields_[i].name == name) return fields_[i].type != Type::Null ? &fields_[i] : nullptr;
    }
    return nullptr;
  }
  const Field& get(std::string_view name, Type type) const {
    const Field* const field = find(name);
    if (field == nullptr || field->type != type) throw DamagedRecord();
    return *field;
  }
  bool set(Type type, uint64_t value = 0) {
    if (count_ == 0) return false;
    fields_[count_ - 1].type = type;
    fields_[count_ - 1].number = value;
    return true;
  }

  bool key(string_t& name) override {
    if (count_ == fields_.size()) return false;
    fields_[count_++].name = name;
    return true;
  }
  bool null() override { return set(Type::Null); }
  bool boolean(bool value) override { return set(Type::Flag, value ? 1 : 0); }
  bool number_unsigned(number_unsigned_t value) override { return set(Type::Number, value); }
  bool number_integer(number_integer_t /*negative*/) override { return set(Type::Other); }
  bool number_float(number_float_t /*value*/, const string_t& /*digits*/) override {
    return set(Type::Other);
  }
  bool string(string_t& value) override {
    if (!set(Type::Text)) return false;
    fields_[count_ - 1].text = value;
    return true;
  }
  bool start_object(size_t /*size*/) override { return ++depth_ == 1; }
  bool end_object() override { return true; }
  bool start_array(size_t /*size*/) override { return false; }
  bool end_array() override { return false; }
  bool binary(binary_t& /*value*/) override { return false; }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

  std::array<Field, 64> fields_;
  size_t count_ = 0;
  int depth_ = 0;
};

Symbol SymbolTable::intern(std::string_view text) {
  if (const auto found = symbols_.find(text); found != symbols_.end()) return found->second;
  const auto symbol = static_cast<Symbol>(texts_.size());
  symbols_.emplace(texts_.emplace_back(text), symbol);
  return symbol;
}

void JobReader::read(std::istream& input, const std::string& name) {
  Record record;
  uint64_t bad_lines = 0;
  std::string first_bad;
  std::string line;
  for (uint64_t number = 1; std::getline(input, line); ++number) {
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    // What comes before the record is a launcher's prefix, or the start of a line that was cut.
    size_t start = line.find('{');
    bool parsed = start != std::string::npos && record.parse(std::string_view(line).substr(start));
    if (!parsed && (start = line.rfind(R"({"report")")) != std::string::npos)
      parsed = record.parse(std::string_view(line).substr(start));
    if (parsed) {
      add(record);
    } else if (bad_lines++ == 0) {
      first_bad = fmt::format("line {}: {}", number, line.substr(0, 100));
    }
  }
  if (input.bad()) skip(fmt::format("{} cannot be read to its end", name));
  if (bad_lines != 0)
    skip(fmt::format("{} has {} not from datinfo --all --json; the first is {}", name,
                     counted(bad_lines, "line"), first_bad));
}

void JobReader::add(const Record& record) {
  const std::string& name = record.text("report");
  PartialReport*& partial = open_reports_[name];
  try {
    // A file may be given twice.
    if (partial == nullptr || record.text("type") == "host")
      partial = &reports_.emplace_back(PartialReport{name});
    if (partial->damage == nullptr) partial->damage = add_to(*partial, record);
  } catch (const DamagedRecord&) {
    partial->damage = "has a damaged line";
  }
}

// Gives what is wrong, if anything is.
const char* JobReader::add_to(PartialReport& partial, const Record& record) {
  constexpr const char* kIncomplete = "has lines missing, damaged or repeated";
  const auto symbol = [&](std::string_view name) { return job_.symbols.intern(record.text(name)); };
  const std::string& type = record.text("type");
  HostReport& report = partial.report;
  if (partial.ended || (partial.lines++ == 0 && type != "host")) return kIncomplete;

  if (type == "connection") {
    if (report.processes.empty() || report.processes.back().pid != record.small_number("pid"))
      return kIncomplete;
    const bool named = record.has("peer_pid");
    report.processes.back().connections.push_back({
        .state = state_named<JobConnection::State>(record.text("state"), kConnectionStates),
        .active = record.flag("active"),
        .moving = record.flag("moving"),
        .reading = record.flag("reading"),
        .stuck = record.flag("stuck"),
        .refused = record.flag("refused"),
        .lacks_receive = record.flag("lacks_receive"),
        .address = symbol("address"),
        .peer_address = symbol("peer"),
        .peer_host = named ? symbol("peer_host") : 0,
        .peer_pid = named ? record.small_number("peer_pid") : 0,
        .peer_rank = record.rank("peer_rank"),
        .qualifier = record.number("qualifier"),
        .port = record.number("port"),
        .outstanding = record.number("outstanding"),
        .receives_posted = record.number("receives_posted"),
        .sent = record.number("sent"),
        .received = record.number("received"),
    });
  } else if (type == "process") {
    report.processes.push_back({
        .state = state_named<JobProcess::State>(record.text("state"), kProcessStates),
        .device_failed = record.flag("device_failed"),
        .not_accepting = record.flag("not_accepting"),
        .host = report.host,
        .pid = record.small_number("pid"),
        .own_host = record.has("own_host") ? symbol("own_host") : report.host,
        .own_pid = record.small_number("own_pid"),
        .place = {record.rank("rank"), record.small_number("ranks")},
    });
  } else if (type == "address") {
    report.addresses.push_back(symbol("address"));
  } else if (type == "host") {
    if (record.number("format") != kHostReportFormat) return "is from another release of datinfo";
    report.host = symbol("host");
  } else {
    if (type != "end" || record.number("lines") != partial.lines) return kIncomplete;
    partial.ended = true;
  }
  return nullptr;
}

Job JobReader::finish() && {
  // A launcher may have run datinfo once for each rank.
  std::set<std::tuple<Symbol, int32_t, int32_t>> known;
  for (PartialReport& partial : reports_) {
    if (partial.damage != nullptr || !partial.ended) {
      skip(fmt::format("the report {} {}", partial.name,
                       partial.damage != nullptr ? partial.damage : "is cut short"));
      continue;
    }
    std::erase_if(partial.report.processes, [&](const JobProcess& process) {
      return !known.emplace(process.host, process.pid, process.place.rank).second;
    });
    job_.hosts.push_back(std::move(partial.report));
  }
  return std::move(job_);
}

}  // namespace datinfo
