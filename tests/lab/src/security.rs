//! Certificates, users and ACLs for a secured lab. The stores are made by Java's `keytool`.

use crate::command::{run, shell};
use crate::{Lab, Listener};

/// It guards every store and every user of the lab.
pub const PASSWORD: &str = "lab-Secret-7f3a";

/// A root signs an intermediate, which signs the brokers' and the client's certificates.
const STORES: &str = r#"
k() { keytool -J-XX:TieredStopAtLevel=1 -noprompt "$@" 2>&1; }
pair() { k -genkeypair -keystore all.p12 -storepass $P -keyalg RSA -validity 30 -alias "$@"; }
pair root -dname CN=root -ext bc:c
pair middle -dname CN=middle -ext bc:c -signer root
pair broker -dname CN=broker -ext san=ip:127.0.0.1,dns:broker.lab$(seq -s "" -f ,ip:10.78.0.%g 5) -signer middle
pair expired -dname CN=broker -ext san=ip:127.0.0.1 -signer middle -startdate -31d
pair expiring -dname CN=broker -ext san=ip:127.0.0.1 -signer middle -startdate -23d
pair client -dname CN=client -signer middle
for name in root middle; do
    k -exportcert -keystore all.p12 -storepass $P -alias $name -rfc -file $name.pem
done
copy() { k -importkeystore -srckeystore all.p12 -srcstorepass $P -deststorepass $P -srcalias "$@"; }
copy broker -destkeystore broker.p12
copy expired -destkeystore expired.p12
copy expiring -destkeystore expiring.p12
copy client -destkeystore client.p12
copy client -destkeystore client.jks -deststoretype JKS -destkeypass $P-key
copy client -destkeystore legacy.p12 -J-Dkeystore.pkcs12.legacy
# A JKS store is in the order of its aliases' hashes, in which b comes before client.
for type in jks pkcs12; do
    k -genkeypair -keystore two.$type -storetype $type -storepass $P -keypass $P -keyalg RSA -alias b -dname CN=stranger
    copy client -destkeystore two.$type
done
trust() { k -importcert -file root.pem -storepass $P -keystore "$@"; }
trust trust.jks -storetype JKS
trust trust.p12
openssl pkcs12 -in client.p12 -passin pass:$P -nokeys | sed -n '/-BEGIN/,/-END/p' >client.pem
openssl pkcs12 -in client.p12 -passin pass:$P -nocerts -nodes | sed -n '/-BEGIN/,/-END/p' >plain.key
openssl pkcs8 -topk8 -in plain.key -v1 PBE-SHA1-3DES -passout pass:$P -out client.key
"#;

impl Lab {
    pub(crate) fn make_stores(&self) {
        shell(&format!("cd '{}'; P={PASSWORD}\n{STORES}", self.directory().display()));
    }

    /// `admin` may do anything. `reader` and `stranger` start without any ACL.
    pub(crate) fn scram_users(&self) -> Vec<String> {
        let users = ["256", "512"]
            .into_iter()
            .flat_map(|bits| ["admin", "reader", "stranger"].map(|user| (bits, user)));
        users
            .map(|(bits, user)| {
                format!("--add-scram=SCRAM-SHA-{bits}=[name={user},password={PASSWORD}]")
            })
            .collect()
    }

    pub(crate) fn security_properties(&self) -> String {
        let (directory, modules) = (self.directory().display(), "org.apache.kafka.common.security");
        let mut properties = format!(
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS;User:CN=client;User:admin
            ssl.keystore.location={directory}/broker.p12
            ssl.keystore.password={PASSWORD}
            ssl.truststore.location={directory}/trust.jks
            listener.name.mutual.ssl.client.auth=required
            connections.max.reauth.ms=2000
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER\n"
        );
        for listener in ["sasl", "sasltls"] {
            for (mechanism, login) in [
                ("plain", format!("plain.PlainLoginModule required user_admin=\"{PASSWORD}\"")),
                ("scram-sha-256", "scram.ScramLoginModule required".into()),
                ("scram-sha-512", "scram.ScramLoginModule required".into()),
                ("oauthbearer", "oauthbearer.OAuthBearerLoginModule required".into()),
            ] {
                properties += &format!(
                    "listener.name.{listener}.{mechanism}.sasl.jaas.config={modules}.{login};\n"
                );
            }
        }
        properties
    }

    /// Runs `kafka-acls` with these arguments.
    pub fn acls(&self, line: &str) {
        run(&mut self.tool(
            "AclCommand",
            &format!("--bootstrap-server {} {line}", self.bootstrap(Listener::Internal)),
        ));
    }
}
