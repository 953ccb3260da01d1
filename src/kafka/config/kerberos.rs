//! Tells the system's Kerberos library where our credentials are.

/// Points the library at a keytab or a ticket cache. With a keytab, tickets stay in our memory,
/// and the user's own cache is left alone.
#[allow(unsafe_code)]
pub fn use_credentials(keytab: Option<&str>, cache: Option<&String>) {
    let cache = keytab.map(|_| "MEMORY:fetchscope").or(cache.map(String::as_str));
    for (name, value) in [("KRB5_CLIENT_KTNAME", keytab), ("KRB5CCNAME", cache)] {
        if let Some(value) = value.filter(|value| !value.contains('\0')) {
            // SAFETY: settings load before any connection, while the only other thread waits for signals.
            unsafe { std::env::set_var(name, value) };
        }
    }
}
