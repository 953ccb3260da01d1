//! Arguments in, exit code out.

/// It also stands in for C's `malloc`. librdkafka allocates each record on one thread and frees it
/// on another, which costs the system's allocator a lock.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Keeps a statically linked glibc to the name services that are built into it. Otherwise it would
/// load those of the host's `nsswitch.conf`, which were built for another glibc and can crash it.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn use_built_in_name_services() {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    for (database, services) in
        [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"services", c"files")]
    {
        // SAFETY: both are static C strings, and no other thread runs yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}

fn main() -> std::process::ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    use_built_in_name_services();
    fetchscope::run(std::env::args_os())
}
