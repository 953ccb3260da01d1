//! Arguments in, exit code out.

/// It also stands in for C's `malloc`. librdkafka allocates each record on one thread and frees it
/// on another, which costs the system's allocator a lock.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    fetchscope::run(std::env::args_os())
}
