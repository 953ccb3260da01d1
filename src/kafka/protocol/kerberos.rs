//! SASL GSSAPI through the system's Kerberos library.

use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext};
use libgssapi::credential::{Cred, CredUsage};
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE, GSS_NT_KRB5_PRINCIPAL};

use super::{Connection, ProtocolError};
use crate::kafka::config::Secret;

fn refused(error: libgssapi::error::Error) -> ProtocolError {
    ProtocolError::Login(format!("Kerberos: {error}; check the keytab, or run kinit"))
}

impl Connection {
    pub(super) async fn kerberos(
        &mut self,
        service: &str,
        principal: Option<&Secret>,
    ) -> Result<(), ProtocolError> {
        const NO_SECURITY_LAYER: [u8; 4] = [1, 0, 0, 0];
        let name = principal.map(|name| Name::new(name.0.as_bytes(), Some(GSS_NT_KRB5_PRINCIPAL)));
        let name = name.transpose().map_err(refused)?;
        let credential =
            Cred::acquire(name.as_ref(), None, CredUsage::Initiate, None).map_err(refused)?;
        let target = format!("{service}@{}", self.address.host);
        let target =
            Name::new(target.as_bytes(), Some(GSS_NT_HOSTBASED_SERVICE)).map_err(refused)?;
        let flags = CtxFlags::GSS_C_MUTUAL_FLAG | CtxFlags::GSS_C_INTEG_FLAG;
        let mut context = ClientCtx::new(Some(credential), target, flags, Some(GSS_MECH_KRB5));
        let mut response = None;
        while !context.is_complete() {
            let token = context.step(response.as_deref(), None).map_err(refused)?;
            response =
                Some(self.authenticate(token.map_or(Vec::new(), |token| token.to_vec())).await?);
        }
        context.unwrap(&response.unwrap_or_default()).map_err(refused)?;
        let choice = context.wrap(false, &NO_SECURITY_LAYER).map_err(refused)?.to_vec();
        self.authenticate(choice).await.map(drop)
    }
}
