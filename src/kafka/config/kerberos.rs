//! Tells the system's Kerberos library where our credentials are.

/// Points the library at a keytab or a ticket cache. With a keytab, tickets stay in our memory, and
/// the user's own cache is left alone.
///
/// It sets environment variables, since that is the only way to reach the Kerberos calls that
/// librdkafka makes through Cyrus SASL. So settings must be loaded before threads are started.
#[allow(unsafe_code)]
pub fn use_credentials(keytab: Option<&str>, cache: Option<&String>) {
    let cache = keytab.map(|_| "MEMORY:fetchscope").or(cache.map(String::as_str));
    for (name, value) in [("KRB5_CLIENT_KTNAME", keytab), ("KRB5CCNAME", cache)] {
        if let Some(value) = value.filter(|value| !value.contains('\0')) {
            // SAFETY: no other thread may use the environment meanwhile. Every command loads its
            // settings once, before it starts a client, an exporter or a progress display. The other
            // threads then only wait for signals, read the clock or write the log, and read no
            // variable. The compiler does not check this order.
            unsafe { std::env::set_var(name, value) };
        }
    }
}
