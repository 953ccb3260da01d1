//! Runs Java programs with Kafka's jars.

use std::process::Command;

use super::{Lab, Listener};
use crate::command::run;
use crate::{Running, jars};

fn source(class: &str) -> String {
    format!("{}/java/{class}.java", env!("CARGO_MANIFEST_DIR"))
}

/// A JVM starts sooner if it does not verify Kafka's classes.
pub(super) const UNVERIFIED: [&str; 2] =
    ["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"];

impl Lab {
    /// A JVM with Kafka's jars. The caller adds the main class.
    pub fn java(&self) -> Command {
        let mut java = Command::new("java");
        java.env("CLASSPATH", format!("{}:{}", self.classpath, self.directory.display()))
            .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        java.args(
            self.options
                .kerberos
                .then(|| format!("-Djava.security.krb5.conf={}", self.krb5_config().display())),
        );
        java
    }

    /// One of Kafka's own tools, with its arguments as a shell would take them.
    pub fn tool(&self, class: &str, line: &str) -> Command {
        let mut java = self.java();
        java.arg(format!("org.apache.kafka.tools.{class}")).args(shlex::split(line).unwrap());
        java
    }

    pub(crate) fn compile(&self, class: &str) {
        let mut javac = Command::new("javac");
        javac.arg("-J-XX:TieredStopAtLevel=1");
        javac.args(["-proc:none", "-cp", &self.classpath, "-d"]).arg(&self.directory);
        run(javac.arg(source(class)));
    }

    /// Starts the `clients` of `java/Applications.java` on the proxied listener, with the jars of `version`.
    pub fn applications(&self, version: &str, clients: &[String]) -> Running {
        if !self.directory.join("Applications.class").exists() {
            self.compile("Applications");
        }
        let mut java = Command::new("java");
        java.env("CLASSPATH", format!("{}:{}", jars::classpath(version), self.directory.display()));
        java.args(["-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=off"]);
        Running::start(
            java.arg("Applications").arg(self.bootstrap(Listener::Proxied)).args(clients),
        )
    }

    /// Runs `java/JavaTool.java`, and returns what it printed.
    pub fn java_tool(&self, args: &[&str]) -> String {
        run(self.java().arg(source("JavaTool")).args(args))
    }

    /// `java/EndToEnd.java`. The caller adds its arguments.
    pub fn end_to_end(&self) -> Command {
        self.compile("EndToEnd");
        let mut java = self.java();
        java.arg("EndToEnd");
        java
    }

    /// Starts `java/StreamsApp.java`, which reads `topic` as a member of a Streams group.
    pub fn streams_app(&self, group: &str, topic: &str) -> Running {
        let servers = self.bootstrap(Listener::Internal);
        let state = self.directory.join("streams");
        Running::start(
            self.java().arg(source("StreamsApp")).args([&servers, group, topic]).arg(state),
        )
    }
}
