// Linked into every library that has its own copy of libstdc++.
namespace {

// Throwing needs thread-local storage. A library loaded by dlopen gets that from malloc on first use, and the
// process aborts if malloc fails, unless one initial-exec variable makes the loader reserve it all in
// advance.
[[gnu::tls_model("initial-exec")]] constinit thread_local volatile bool storage_reserved = false;
[[gnu::constructor]] void reserve_storage_for_throwing() { storage_reserved = true; }

}  // namespace
