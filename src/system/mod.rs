//! This host and this process: the clock, files, HTTP, resource limits, the runtime and the stop signal.

pub mod clock;
pub mod cpu_limit;
pub mod files;
pub mod http;
pub mod limits;
pub mod runtime;
pub mod stop;
