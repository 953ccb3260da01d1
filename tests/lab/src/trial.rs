//! A recorded trial: its conditions, what was injected, and all that fetchscope saved.
//!
//! Its file is compressed with zstd. The first line is the [`Trial`], and each further line one result,
//! or one sample of a watch.

use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Bundle, Direction};

#[derive(Debug, Serialize, Deserialize)]
pub struct Trial {
    pub series: String,
    pub seed: u64,
    /// The kind of fault, or `none`.
    pub kind: String,
    pub command: String,
    /// All that varies between trials and is no fault.
    pub conditions: Value,
    pub truth: Truth,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Truth {
    /// Of one result.
    Run(Option<Injected>),
    /// Of five results: healthy, the first fault twice, the second, and healthy again.
    Repair([Injected; 2]),
    /// Of the watch's diagnoses, which its samples follow.
    Watch { faults: Vec<Injected>, diagnoses: usize },
    /// Of one result of `lag --why`.
    SlowGroup(SlowGroup),
    /// Of one result of `accept-broker`. Its cause is the part.
    NewBroker(Option<Injected>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SlowGroup {
    /// The reasons that may come first; none for a group that keeps up.
    pub first: Vec<String>,
    /// One that should follow.
    pub second: Option<String>,
    pub faulty_broker: Option<i32>,
    /// Whether its members and its commits were its application's alone.
    pub is_untouched: bool,
    /// The settings that were advised first, and the records a second that the application then took.
    pub advised: Option<(Vec<String>, f64)>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Injected {
    pub broker: i32,
    pub cause: String,
    pub description: String,
    pub loss_rate: Option<f64>,
    /// Of a capped link or a slow disk.
    pub bytes_per_s: Option<f64>,
    pub direction: Option<Direction>,
    pub link: Option<Bundle>,
    pub largest_packet: Option<usize>,
    pub log_dir: Option<String>,
    /// Its start and its end in a watch, in seconds since 1970.
    pub during: Option<[f64; 2]>,
}

impl Injected {
    pub fn new(broker: i32, cause: &str, description: String) -> Self {
        Self { broker, cause: cause.into(), description, ..Self::default() }
    }
}

impl Trial {
    pub const EXTENSION: &str = "jsonl.zst";

    /// The file appears only once it is whole.
    pub fn save(&self, lines: &[Value], path: &Path) {
        const LEVEL: i32 = 17;
        let mut text = serde_json::to_string(self).unwrap();
        for line in lines {
            let mut line = line.clone();
            if let Some(name) = line.pointer_mut("/host/name") {
                *name = "lab".into();
            }
            text += &format!("\n{line}");
        }
        let directory = path.parent().unwrap();
        std::fs::create_dir_all(directory).unwrap();
        let mut file = tempfile::NamedTempFile::new_in(directory).unwrap();
        file.write_all(&zstd::bulk::compress(text.as_bytes(), LEVEL).unwrap()).unwrap();
        file.persist(path).unwrap();
    }

    /// Also returns the further lines.
    pub fn load(path: &Path) -> (Self, Vec<String>) {
        let text = zstd::decode_all(std::fs::File::open(path).unwrap()).unwrap();
        let mut lines = str::from_utf8(&text).unwrap().lines();
        (serde_json::from_str(lines.next().unwrap()).unwrap(), lines.map(Into::into).collect())
    }
}
