//! Resolves names for librdkafka, to an address that accepts connections.

use std::ffi::{CString, c_char, c_int, c_void};
use std::net::SocketAddr;

use libc::addrinfo;
use rdkafka::bindings as c;
use rdkafka::config::NativeClientConfig;

use super::copy_string;
use crate::kafka::rdkafka::addresses;

type Resolve = unsafe extern "C" fn(
    *const c_char,
    *const c_char,
    *const addrinfo,
    *mut *mut addrinfo,
    *mut c_void,
) -> c_int;

unsafe extern "C" {
    /// The `rdkafka` crate has no binding for it.
    fn rd_kafka_conf_set_resolve_cb(conf: *mut c::rd_kafka_conf_t, resolve: Resolve);
}

pub(super) fn register(config: &NativeClientConfig) {
    // SAFETY: the configuration is valid, and the callback uses no state.
    unsafe { rd_kafka_conf_set_resolve_cb(config.ptr(), on_resolve) };
}

/// It works as `getaddrinfo` does, and without a name as `freeaddrinfo`.
unsafe extern "C" fn on_resolve(
    node: *const c_char,
    service: *const c_char,
    hints: *const addrinfo,
    result: *mut *mut addrinfo,
    _: *mut c_void,
) -> c_int {
    if node.is_null() && service.is_null() && hints.is_null() {
        // SAFETY: librdkafka passes a list that this function returned, and does so once.
        unsafe { libc::freeaddrinfo(*result) };
        return 0;
    }
    // SAFETY: the texts are null or NUL-terminated, and the hints are null or valid for the call.
    let (host, port, family) = unsafe {
        (copy_string(node), copy_string(service), hints.as_ref().map(|hints| hints.ai_family))
    };
    let is_allowed = |address: &SocketAddr| match family {
        Some(libc::AF_INET) => address.is_ipv4(),
        Some(libc::AF_INET6) => address.is_ipv6(),
        _ => true,
    };
    let chosen = port.parse().ok().and_then(|port| addresses::choose(&host, port, is_allowed));
    let chosen = chosen.and_then(|address| CString::new(address.to_string()).ok());
    let node = chosen.as_ref().map_or(node, |address| address.as_ptr());
    // SAFETY: `node` outlives the call, and the rest are the arguments that librdkafka has for it.
    unsafe { libc::getaddrinfo(node, service, hints, result) }
}
