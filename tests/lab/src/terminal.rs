//! A real terminal, which is a tmux server of its own.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::command::{run, signal};

pub struct Terminal(TempDir);

impl Terminal {
    /// Runs a shell's `line` in an empty directory. Afterwards the terminal shows `exit=` with the
    /// code, and `echo=on` if typing would be echoed again.
    pub fn start(width: u16, height: u16, line: &str) -> Self {
        let terminal = Self(tempfile::tempdir().unwrap());
        let program = format!("echo $$ >pid; exec env {line}");
        let script = format!(
            "sh -c {}; printf 'exit=%s ' $?; stty -a | grep -q ' echo ' && echo echo=on; exec cat",
            shlex::try_quote(&program).unwrap()
        );
        let [width, height] = [width, height].map(|size| size.to_string());
        let directory = terminal.directory().to_str().unwrap();
        terminal.tmux(&[
            "new-session",
            "-d",
            "-x",
            &width,
            "-y",
            &height,
            "-c",
            directory,
            "sh",
            "-c",
            &script,
        ]);
        terminal
    }

    pub fn directory(&self) -> &Path {
        self.0.path()
    }

    fn command(&self) -> Command {
        let mut command = Command::new("tmux");
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(self.directory().join("socket"));
        command.env_remove("NO_COLOR");
        command
    }

    fn tmux(&self, args: &[&str]) -> String {
        run(self.command().args(args))
    }

    /// `key` is in tmux's notation, such as `Down` or `C-c`.
    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    pub fn resize(&self, width: u16, height: u16) {
        self.tmux(&["resize-window", "-x", &width.to_string(), "-y", &height.to_string()]);
    }

    pub fn terminate(&self) {
        let pid = std::fs::read_to_string(self.directory().join("pid")).unwrap();
        signal(pid.trim().parse().unwrap(), Signal::TERM);
    }

    pub fn text(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    pub fn has_colour(&self) -> bool {
        let text = self.tmux(&["capture-pane", "-p", "-e"]);
        ["[31m", "[32m", "[33m", "[38;"].iter().any(|code| text.contains(code))
    }

    /// Whether it is back on its main screen, with a visible cursor.
    pub fn is_restored(&self) -> bool {
        self.tmux(&["display-message", "-p", "#{alternate_on}#{cursor_flag}"]).trim() == "01"
    }

    /// Waits until the screen holds `words`, however they are wrapped, and returns it.
    #[track_caller]
    pub fn shows(&self, words: &str) -> String {
        let start = Instant::now();
        loop {
            let text = self.text();
            // A screen that is caught while it is being drawn differs a moment later.
            let is_whole = || {
                std::thread::sleep(Duration::from_millis(30));
                self.text() == text
            };
            if text.split_whitespace().collect::<Vec<_>>().join(" ").contains(words) && is_whole() {
                return text;
            }
            assert!(start.elapsed() < Duration::from_secs(60), "expected '{words}' in\n{text}");
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").status();
    }
}
