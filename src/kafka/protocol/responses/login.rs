//! The responses with which a connection is set up.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use kafka_protocol::messages::{ApiVersionsRequest, SaslAuthenticateRequest, SaslHandshakeRequest};

use super::{Api, Fields, Response};
use crate::kafka::reader::Malformed;

#[derive(Debug)]
pub struct ApiVersions {
    pub error: i16,
    /// By API key.
    pub versions: HashMap<i16, RangeInclusive<i16>>,
    pub throttle_ms: i32,
}

impl Response for ApiVersions {
    const API: Api = Api { name: "ApiVersions", key: 18, versions: 0..=3, since: "0.10" };
    type Request = ApiVersionsRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        Ok(Self {
            error: f.i16()?,
            versions: HashMap::from_iter(f.structs(|f| Ok((f.i16()?, f.i16()?..=f.i16()?)))?),
            throttle_ms: f.since(1, |f| f.i32())?.unwrap_or(0),
        })
    }
}

pub struct SaslMechanisms {
    pub error: i16,
    pub offered: Vec<String>,
}

impl Response for SaslMechanisms {
    const API: Api = Api { name: "SaslHandshake", key: 17, versions: 1..=1, since: "1.0" };
    type Request = SaslHandshakeRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        Ok(Self { error: f.i16()?, offered: f.strings()? })
    }
}

pub struct SaslAuthenticated {
    pub error: i16,
    /// Whether the error is MSK's limit on logins, which has the code of a wrong password.
    pub is_rate_limited: bool,
    pub challenge: Vec<u8>,
    /// 0 if the session has no end.
    pub session_lifetime_ms: i64,
}

impl Response for SaslAuthenticated {
    const API: Api = Api { name: "SaslAuthenticate", key: 36, versions: 0..=1, since: "1.0" };
    type Request = SaslAuthenticateRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let error = f.i16()?;
        // The message is not kept, since it may repeat a secret.
        let is_rate_limited = f.string()?.contains("Too many connects");
        let challenge = f.bytes()?.to_vec();
        Ok(Self {
            error,
            is_rate_limited,
            challenge,
            session_lifetime_ms: f.since(1, |f| f.i64())?.unwrap_or(0),
        })
    }
}
