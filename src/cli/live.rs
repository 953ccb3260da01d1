//! The live view of a watch: it owns the terminal, reads keys, and draws snapshots.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::crossterm::{cursor, execute, terminal};
use ratatui::style::Style;
use ratatui::text::{Line, Text};

use super::destination::Destination;
use super::output::{self, Output};
use super::{console, signals};
use crate::model::error::{Result, catch_panic, failed};
use crate::report::Format;
use crate::report::live::{Emphasis, Screen, Tone, View};
use crate::system::limits;
use crate::system::stop::Stop;

const FRAME: Duration = Duration::from_millis(250);
const MESSAGE_TIME: Duration = Duration::from_secs(15);
const PAGE_ROWS: isize = 10;

static HAS_TERMINAL: AtomicBool = AtomicBool::new(false);

/// A watch, as its live view sees it.
pub trait Source: Sync {
    /// Names the files that are saved.
    const COMMAND: &str;

    fn screen(&self) -> Arc<Screen>;

    /// The result so far; `None` until there is one.
    fn json(&self) -> Option<String>;
}

/// Whether the terminal is ours to draw on, and no result is to be printed there for a program.
pub fn suits(destination: &Destination) -> bool {
    let stdout = io::stdout();
    let is_free = destination.all(|format, output| match output {
        Output::Stdout => format == Format::Table,
        Output::File(_) => true,
        Output::Stream(_) => false,
    });
    is_free
        && stdout.is_terminal()
        && io::stdin().is_terminal()
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
        // A background job would be stopped as soon as it read a key.
        && rustix::termios::tcgetpgrp(&stdout) == Ok(rustix::process::getpgrp())
}

/// Shows `source` while `work` runs. Keys may raise `stop`; it also returns whether that was `q`.
pub fn during<T>(
    source: &impl Source,
    stop: &Stop,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, bool)> {
    signals::restore_terminal_on_signals()?;
    let done = Stop::default();
    console::hold();
    let ended = std::thread::scope(|scope| {
        let view = limits::spawn_scoped(scope, "live view", || {
            let shown = catch_panic(|| show(source, || stop.is_raised() || done.is_raised()));
            restore_terminal();
            if !done.is_raised() {
                stop.raise();
            }
            shown?.map_err(|e| failed!("cannot draw on this terminal ({e}); add --plain"))
        })?;
        let result = catch_panic(work);
        done.raise();
        let has_quit = view.join().unwrap_or(Ok(false))?;
        Ok((result??, has_quit))
    });
    console::release();
    ended
}

/// Does nothing unless a live view has the terminal.
pub fn restore_terminal() {
    if HAS_TERMINAL.swap(false, Ordering::SeqCst) {
        let _ = terminal::disable_raw_mode();
        let _ = execute!(io::stdout(), terminal::LeaveAlternateScreen, cursor::Show);
    }
}

/// Returns whether the user has quit with `q`.
fn show<S: Source>(source: &S, has_ended: impl Fn() -> bool) -> io::Result<bool> {
    HAS_TERMINAL.store(true, Ordering::SeqCst);
    terminal::enable_raw_mode()?;
    execute!(
        io::stdout(),
        terminal::EnterAlternateScreen,
        terminal::Clear(terminal::ClearType::All)
    )?;
    let mut terminal = Terminal::new(CrosstermBackend::new(io::stdout()))?;
    let has_colour = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
    let mut view = View::default();
    let mut screen = source.screen();
    let mut message_since = std::time::Instant::now();
    let mut last_warning = 0;
    while !has_ended() {
        if !view.is_paused {
            screen = source.screen();
        }
        if let Some((number, warning)) =
            console::last_held().filter(|(number, _)| *number > last_warning)
        {
            last_warning = number;
            view.message = Some(format!("warning: {warning}"));
            message_since = std::time::Instant::now();
        }
        view.message.take_if(|_| message_since.elapsed() > MESSAGE_TIME);
        terminal.draw(|frame| {
            let area = frame.area();
            let lines = view.lines(&screen, area.width.into(), area.height.into()).into_iter();
            let styled =
                lines.map(|(emphasis, text)| Line::styled(text, style(emphasis, has_colour)));
            frame.render_widget(Text::from_iter(styled), area);
        })?;
        if !event::poll(FRAME)? {
            continue;
        }
        let Event::Key(KeyEvent { code, modifiers, .. }) = event::read()? else { continue };
        match code {
            KeyCode::Char('c' | '4' | '\\') if modifiers.contains(KeyModifiers::CONTROL) => break,
            KeyCode::Char('q') => return Ok(true),
            KeyCode::Up | KeyCode::Char('k') => view.select(&screen, -1),
            KeyCode::Down | KeyCode::Char('j') => view.select(&screen, 1),
            KeyCode::PageUp => view.select(&screen, -PAGE_ROWS),
            KeyCode::PageDown => view.select(&screen, PAGE_ROWS),
            KeyCode::Home => view.select(&screen, isize::MIN),
            KeyCode::End => view.select(&screen, isize::MAX),
            KeyCode::Enter | KeyCode::Char('d') => {
                view.select(&screen, 0);
                view.shows_details ^= true;
            }
            KeyCode::Esc => view.shows_details = false,
            KeyCode::Char('p' | ' ') => view.is_paused ^= true,
            KeyCode::Char('s') => {
                view.message = Some(save(source).unwrap_or_else(|error| error.to_string()));
                message_since = std::time::Instant::now();
            }
            _ => {}
        }
    }
    Ok(false)
}

/// Writes the result so far to a new file in the working directory, and says so.
fn save<S: Source>(source: &S) -> Result<String> {
    let json = source.json().ok_or_else(|| failed!("There is no result to save yet."))?;
    let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
    let name = output::create_json(&format!("fetchscope-{}-{now}", S::COMMAND), &json)
        .map_err(|e| failed!("Cannot save in the working directory: {}", e.kind()))?;
    Ok(format!("Saved {name}"))
}

fn style(emphasis: Emphasis, has_colour: bool) -> Style {
    let plain = Style::new();
    match emphasis {
        Emphasis::Plain => plain,
        Emphasis::Heading => plain.bold(),
        Emphasis::Faint => plain.dim(),
        Emphasis::Selected(true) => style(Emphasis::Toned(Tone::Bad), has_colour).bold(),
        Emphasis::Selected(false) => plain.bold(),
        Emphasis::Toned(_) if !has_colour => plain,
        Emphasis::Toned(Tone::Good) => plain.green(),
        Emphasis::Toned(Tone::Doubtful) => plain.yellow(),
        Emphasis::Toned(Tone::Bad) => plain.red(),
    }
}
