# shellcheck shell=bash
# For tests written in shell. Each function check_NAME is one test case, and ends at its first failing
# command. `run_checks LABEL [NAME...]` runs those named, or all, and prints the output of those that fail.
# It reports in the Test Anything Protocol. $scratch is a folder that is removed at exit.

source_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export source_root

fail() {
  echo "$*" >&2
  return 1
}

expect_equal() { [ "$1" = "$2" ] || fail "got '$1', expected '$2'"; }

run_checks() {
  local label=$1 names=("${@:2}") name status failures=0
  [ ${#names[@]} -gt 0 ] || mapfile -t names < <(declare -F | sed -n 's/.* check_//p')
  for name in "${names[@]}"; do
    # Not the condition of the `if`, where the shell would ignore -e.
    (
      set -eo pipefail
      shopt -s inherit_errexit
      "check_$name"
    ) >"$scratch/check.log" 2>&1
    status=$?
    if [ $status = 0 ]; then
      echo "ok $label $name"
    else
      echo "not ok $label $name"
      tail -n 60 "$scratch/check.log" | sed 's/^/# /'
      failures=$((failures + 1))
    fi
  done
  [ $failures = 0 ]
}
