//! MIT's key distribution centre on loopback, with keytabs for the brokers and for `admin`.

use std::path::PathBuf;
use std::process::Command;

use crate::Lab;
use crate::command::run;

impl Lab {
    pub fn krb5_config(&self) -> PathBuf {
        self.directory().join("krb5.conf")
    }

    fn krb5(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.directory())
            .envs(["KRB5_CONFIG", "KRB5_KDC_PROFILE"].map(|name| (name, self.krb5_config())));
        command
    }

    /// Returns the command that serves the realm.
    pub(crate) fn make_realm(&self) -> Command {
        let directory = self.directory().display();
        let config = format!(
            "[libdefaults]\ndefault_realm = LAB\ndns_canonicalize_hostname = false\nrdns = false\n\
             dns_lookup_kdc = false\nqualify_shortname = \"\"\n\
             [realms]\nLAB = {{\nkdc = 127.0.0.1:18888\nkdc_listen = 127.0.0.1:18888\n\
             kdc_tcp_listen = 127.0.0.1:18888\ndatabase_name = {directory}/kdc\nkey_stash_file = {directory}/stash\n}}\n"
        );
        std::fs::write(self.krb5_config(), config).unwrap();
        run(self.krb5("kdb5_util").args(["create", "-s", "-P", crate::PASSWORD]));
        for (principal, keytab) in [("kafka/127.0.0.1", "broker"), ("admin", "admin")] {
            run(self.krb5("kadmin.local").args(["addprinc", "-randkey", principal]));
            run(self.krb5("kadmin.local").args([
                "ktadd",
                "-k",
                &format!("{keytab}.keytab"),
                principal,
            ]));
        }
        let mut kdc = self.krb5("krb5kdc");
        kdc.arg("-n");
        kdc
    }

    pub(crate) fn kerberos_properties(&self) -> String {
        format!(
            "listener.name.sasl.sasl.enabled.mechanisms=GSSAPI
            sasl.kerberos.service.name=kafka
            listener.name.sasl.gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required \
            useKeyTab=true storeKey=true keyTab=\"{}/broker.keytab\" principal=\"kafka/127.0.0.1@LAB\";\n",
            self.directory().display()
        )
    }
}
