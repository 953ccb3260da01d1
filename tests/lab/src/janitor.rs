//! Ends the lab's processes and removes its files, however the process that owns the lab ends.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// Keeps the last line that it was sent, and acts when its input closes.
const SCRIPT: &str = r#"
while read -r line; do pids=$line; done
[ -z "$pids" ] || { kill -9 $pids; sleep 1; }
umount --lazy "$0"
rm -rf "$0"
"#;

pub struct Janitor(Child);

impl Janitor {
    pub fn start(directory: &Path) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", SCRIPT]).arg(directory).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self(shell.spawn().expect("sh starts"))
    }

    /// Replaces the list of processes to end.
    pub fn watch(&mut self, pids: impl Iterator<Item = u32>) {
        let pids: Vec<_> = pids.map(|pid| pid.to_string()).collect();
        let input = self.0.stdin.as_mut().expect("it is piped");
        writeln!(input, "{}", pids.join(" ")).expect("the janitor listens");
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
