//! Runs programs as a user would, and keeps what they printed.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

/// Runs a command that must succeed, and returns its output.
pub fn run(command: &mut Command) -> String {
    let finished = Running::start(command).wait();
    finished.exits(0);
    finished.stdout
}

/// Runs one of the lab's own command lines.
pub fn shell(line: &str) -> String {
    run(Command::new("sh").args(["-ec", line]))
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).expect("a child's id"), signal).expect("it runs");
}

/// Keeps a developer's own cluster, credentials and collector out of the tests.
fn isolate(command: &mut Command) -> &mut Command {
    let prefixes = ["FETCHSCOPE_", "KAFKA_OPTS", "AWS_", "SPRING_", "OAUTH_", "OTEL_"];
    for (name, _) in std::env::vars_os() {
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.env("AWS_EC2_METADATA_DISABLED", "true")
}

/// A program under test.
#[derive(Debug, Clone)]
pub struct Tool(pub PathBuf);

impl Tool {
    /// `line` holds the arguments as a shell would take them.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.0);
        command.args(shlex::split(line).expect("quotes are closed"));
        isolate(&mut command);
        command
    }

    /// Runs it from a shell that has run `setup`, such as `ulimit -n 100`.
    pub fn run_after(&self, setup: &str, line: &str) -> Finished {
        let script = format!("{setup} && exec \"$0\" {line}");
        Running::start(isolate(Command::new("sh").args(["-c", &script]).arg(&self.0))).wait()
    }

    pub fn start(&self, line: &str) -> Running {
        Running::start(&mut self.command(line))
    }

    pub fn run(&self, line: &str) -> Finished {
        self.start(line).wait()
    }

    /// Runs a command line that the program printed, with more arguments after it.
    pub fn rerun(&self, printed: &Value, more: &str) -> Finished {
        let (_name, line) = printed.as_str().and_then(|s| s.split_once(' ')).expect("a command");
        self.run(&format!("{line} {more}"))
    }
}

/// It is killed when dropped.
pub struct Running {
    child: Option<Child>,
    described: String,
    started: Instant,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let program = command.get_program().to_string_lossy().into_owned();
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.spawn().unwrap_or_else(|e| panic!("cannot start {program}: {e}"));
        let words = command.get_args().map(|word| word.to_string_lossy());
        let described = words.fold(program, |line, word| format!("{line} {word:.300}"));
        Self { child: Some(child), described, started: Instant::now() }
    }

    pub fn id(&self) -> u32 {
        self.child.as_ref().expect("not yet waited for").id()
    }

    /// Stops the process for `time`.
    pub fn pause(&self, time: Duration) {
        signal(self.id(), Signal::STOP);
        std::thread::sleep(time);
        signal(self.id(), Signal::CONT);
    }

    pub fn interrupt(self) -> Finished {
        signal(self.id(), Signal::INT);
        self.wait()
    }

    pub fn terminate(self) -> Finished {
        signal(self.id(), Signal::TERM);
        self.wait()
    }

    pub fn wait(mut self) -> Finished {
        let output = self.child.take().expect("waited for once").wait_with_output().unwrap();
        Finished {
            described: std::mem::take(&mut self.described),
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            took: self.started.elapsed(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = (child.kill(), child.wait());
        }
    }
}

pub struct Finished {
    described: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub took: Duration,
}

impl std::fmt::Display for Finished {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { described, code, stdout, stderr, .. } = self;
        let run = serde_json::from_str::<Value>(stdout).ok();
        let stdout = run.as_ref().and_then(verdict_in_brief).unwrap_or_else(|| stdout.clone());
        write!(f, "{described}\nexit {code:?}\n{stdout:.5000}\n{stderr:.5000}")
    }
}

/// The summary and the checks that it rests on, which explain a failed assertion.
fn verdict_in_brief(run: &Value) -> Option<String> {
    let verdict = &run["verdict"];
    let stands_out =
        |check: &&Value| check["outcome"] == "proven" || check["outcome"] == "doubtful";
    let checks = verdict["checks"].as_array()?.iter().filter(stands_out);
    let lines = [&verdict["summary"], &run["host"]].into_iter().chain(checks);
    Some(lines.chain([&verdict["findings"]]).map(|line| format!("{line}\n")).collect())
}

impl Finished {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// Asserts that stderr holds `words`.
    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.stderr.contains(words), "expected '{words}' on stderr of {self}");
        self
    }

    /// Asserts that stdout holds `words`, however its lines were wrapped.
    #[track_caller]
    pub fn prints(&self, words: &str) -> &Self {
        let flat = self.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(flat.contains(words), "expected '{words}' on stdout of {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|e| panic!("{e} in {self}"))
    }
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// The value of `key` in each object of an array.
#[track_caller]
pub fn rows(array: &Value, key: &str) -> Vec<Value> {
    array.as_array().expect("an array").iter().map(|row| row[key].clone()).collect()
}
