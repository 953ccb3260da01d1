//! Kafka's jars, resolved by Maven and remembered in the build directory.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::command::run;

pub const NEWEST: &str = "4.4.0";

pub fn major(version: &str) -> u32 {
    version.split('.').next().and_then(|major| major.parse().ok()).expect("a version")
}

pub fn classpath(version: &str) -> String {
    let lab = Path::new(env!("CARGO_MANIFEST_DIR"));
    let known = lab.join(format!("../../target/lab/kafka-{version}.classpath"));
    let read = || fs::read_to_string(&known).ok();
    read().filter(|jars| jars.split(':').all(|jar| Path::new(jar).exists())).unwrap_or_else(|| {
        eprintln!("lab: resolving Kafka {version} with Maven");
        run(Command::new("mvn")
            .args(["-B", "-q", "dependency:build-classpath", "-f"])
            .arg(lab.join("pom.xml"))
            .arg(format!("-Dkafka={version}"))
            .arg(if major(version) < 2 { "-Dscala=2.12" } else { "-Dscala=2.13" })
            .args((major(version) >= 3).then_some("-Ptools"))
            .arg(format!("-Dmdep.outputFile={}", known.display())));
        read().expect("Maven wrote the class path")
    })
}
