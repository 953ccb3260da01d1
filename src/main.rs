//! Arguments in, exit code out.

fn main() -> std::process::ExitCode {
    fetchscope::run(std::env::args_os())
}
