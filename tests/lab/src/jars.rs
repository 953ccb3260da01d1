//! Kafka's jars, resolved by Maven and remembered in the build directory.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use crate::command::run;

pub const NEWEST: &str = "4.4.0";
/// It comes with `LocalTieredStorage`, and gives up a remote read at the request's maximum wait.
pub const TIERED: &str = "3.7.1";

pub fn major(version: &str) -> u32 {
    version.split('.').next().and_then(|major| major.parse().ok()).expect("a version")
}

pub fn classpath(version: &str) -> String {
    let lab = Path::new(env!("CARGO_MANIFEST_DIR"));
    let known = lab.join(format!("../../target/lab/kafka-{version}.classpath"));
    let read = || fs::read_to_string(&known).ok();
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let is_current = modified(&known) > modified(&lab.join("pom.xml"));
    read()
        .filter(|jars| is_current && jars.split(':').all(|jar| Path::new(jar).exists()))
        .unwrap_or_else(|| {
            eprintln!("lab: resolving Kafka {version} with Maven");
            run(Command::new("mvn")
                .args(["-B", "-q", "dependency:build-classpath", "-f"])
                .arg(lab.join("pom.xml"))
                .arg(format!("-Dkafka={version}"))
                .arg(if major(version) < 2 || version.starts_with("2.3") {
                    "-Dscala=2.12"
                } else {
                    "-Dscala=2.13"
                })
                .args((major(version) >= 3).then_some("-Ptools"))
                .args((version == NEWEST).then_some("-Pstreams,strimzi"))
                .args((version == TIERED).then_some("-Ptiered"))
                .arg(format!("-Dmdep.outputFile={}", known.display())));
            // Maven leaves a file alone whose content would stay the same.
            fs::File::open(&known).and_then(|file| file.set_modified(SystemTime::now())).unwrap();
            read().expect("Maven wrote the class path")
        })
}
