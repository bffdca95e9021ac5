#include <CLI/CLI.hpp>
#include <cstdio>

#include "tools/datinfo/commands.h"
#include "tools/datinfo/registry_library.h"

namespace datinfo {
namespace {

constexpr char kFooter[] =
    "With no arguments, tries every entry of dat.conf and says why any is not usable.\n\n"
    "Exit status: 0 healthy; 1 not usable; 2 bad usage; 3 some entry is usable, but dat.conf\n"
    "has bad lines or no entry reaches this host's RDMA hardware; with --pid, --all or --job,\nsomething "
    "looks wrong.";

// A frozen process delays the lines of all the others by this much.
constexpr std::chrono::duration<double> kTimeoutOfAll{5};

int run(int argc, char** argv) {
  CLI::App app("Shows which DAT adapters work on this host.", "datinfo");
  Options options;
  std::string name;
  double seconds = options.timeout.count();
  auto* show = app.add_option("NAME", name, "Show this adapter's attributes")->type_name("");
  auto* check =
      app.add_option("--check", name, "Connect this adapter to itself and verify each kind of transfer")
          ->type_name("NAME");
  auto* listen = app.add_flag("--listen", options.listen, "With --check: wait for datinfo on another host")
                     ->needs(check);
  app.add_option("--peer", options.peer, "With --check: test the path to the host that listens")
      ->type_name("ADDRESS")
      ->needs(check)
      ->excludes(listen)
      ->check([](const std::string& word) { return word.empty() ? "the address is empty" : ""; });
  app.add_option("--qualifier", options.qualifier, "Where the two hosts meet (default 18600)")
      ->type_name("NUMBER")
      ->needs(check)
      ->check(CLI::Range(1, 64535).description(""));
  auto* conf =
      app.add_flag("--conf")->description("Print a dat.conf: the present entries, and more for this host");
  app.add_option("--point", options.points,
                 "With --conf: make NAME lead to DEVICE:PORT, an interface or an entry")
      ->type_name("NAME=TARGET")
      ->allow_extra_args(false)
      ->needs(conf);
  uint64_t locked_mib = options.locked_memory >> 20;
  app.add_option("--locked-memory", locked_mib,
                 "What a job on RDMA hardware must be able to lock (default 1024)")
      ->type_name("MIB")
      ->check(CLI::Range(0, INT32_MAX).description(""));
  auto* env = app.add_flag("--env")->description("List every setting with its default and current value");
  auto* pid = app.add_option("--pid", options.pids,
                             "Show what a running process's connections are doing; may be repeated")
                  ->type_name("PID")
                  ->allow_extra_args(false)
                  ->check(CLI::Range(1, INT32_MAX).description(""));
  auto* all =
      app.add_flag("--all")->description("Show what each of this user's processes on this host waits for");
  auto* job = app.add_option("--job", options.files,
                             "Say what holds up a job, from the output of --all --json on its hosts")
                  ->type_name("[FILE...]")
                  ->expected(0, -1)
                  ->default_str("-");
  double watch_seconds = 0;
  app.add_option("--watch", watch_seconds, "With --pid: show it again and again, with rates (default 1)")
      ->type_name("[SECONDS]")
      ->expected(0, 1)
      ->default_str("1")
      ->needs(pid)
      ->check(CLI::Range(0.25, 86400.0).description(""));
  app.add_flag("--json", options.json, "Print JSON");
  app.add_flag("-v,--verbose", options.verbose,
               "List every entry with what its provider logs, or every endpoint");
  auto* timeout =
      app.add_option("--timeout", seconds,
                     "Give up on an adapter or a process after this long (default 20; 5 with --all). "
                     "--listen waits for its peer without limit")
          ->type_name("SECONDS")
          ->check(CLI::Range(0.001, 86400.0).description(""));
  app.set_version_flag("--version", "datinfo " DATINFO_VERSION);
  app.footer(kFooter);
  try {
    app.parse(argc, argv);
    if (show->count() + check->count() + conf->count() + env->count() + (*pid ? 1 : 0) + all->count() +
            (*job ? 1 : 0) >
        1)
      throw CLI::ValidationError("Give only one of NAME, --check, --conf, --env, --pid, --all and --job");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Healthy : BadUsage;
  }
  options.locked_memory = locked_mib << 20;
  options.timeout = *all && !*timeout ? kTimeoutOfAll : std::chrono::duration<double>(seconds);
  options.watch = std::chrono::duration<double>(watch_seconds);
  if (*pid) return show_processes(options);
  if (*all) return show_all_processes(options);
  if (*job) return show_job(options);

  if (const auto warning = foreign_registry_warning()) fprintf(stderr, "datinfo: %s\n", warning->c_str());
  if (*show) return show_adapter(name, options);
  if (*check) return check_adapter(name, options);
  if (*conf) return suggest_conf(options);
  if (*env) return list_settings(options);
  return survey_entries(options);
}

}  // namespace
}  // namespace datinfo

int main(int argc, char** argv) {
  try {
    const int status = datinfo::run(argc, argv);
    if (fflush(stdout) == 0) return status;
    perror("datinfo: cannot write the report");
  } catch (const std::exception& error) {
    fprintf(stderr, "datinfo: %s\n", error.what());
  }
  return datinfo::Unusable;
}
