//! Runs a program that prints a token or credentials.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::kafka::config::expand;
use crate::model::text;
use crate::system::{files, limits};

/// Stands for the command in saved command lines, since it may hold a secret.
pub const PLACEHOLDER: &str = "${env:OAUTH_TOKEN_COMMAND}";
const TIMEOUT: Duration = Duration::from_secs(30);

pub fn output_of_shell(line: &str) -> Result<String, String> {
    let line = if line == PLACEHOLDER { expand(line)? } else { line.to_owned() };
    output_of(Command::new("sh").args(["-c", &line]))
}

/// What the program prints to stderr is dropped, since it may hold secrets.
pub fn output_of(command: &mut Command) -> Result<String, String> {
    let began = Instant::now();
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(|e| format!("cannot start: {e}"))?;
    let stdout = child.stdout.take().expect("piped");
    let (send, receive) = std::sync::mpsc::channel();
    limits::spawn("token", move || {
        let mut text = String::new();
        let _ = stdout.take(files::MAX_SETTINGS_BYTES).read_to_string(&mut text);
        let _ = send.send(text);
    })
    .map_err(|e| format!("cannot start: {e}"))?;
    let text = receive.recv_timeout(TIMEOUT);
    while let Ok(text) = &text
        && began.elapsed() < TIMEOUT
    {
        match child.try_wait() {
            Ok(Some(status)) if status.success() => return Ok(text.clone()),
            Ok(Some(status)) => {
                return Err(format!("failed ({status}); run it in a shell to see why"));
            }
            _ => std::thread::sleep(Duration::from_millis(2)),
        }
    }
    let _ = child.kill();
    let _ = child.wait();
    Err(format!("did not end within {}", text::duration(TIMEOUT)))
}
