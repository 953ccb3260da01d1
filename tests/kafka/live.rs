//! The live views, in a real terminal.

use lab::Terminal;

use super::*;

fn terminal(lab: &Lab, (width, height): (u16, u16), setting: &str, command: &str) -> Terminal {
    let (program, servers) = (fetchscope().0, lab.bootstrap(Listener::Proxied));
    Terminal::start(
        width,
        height,
        &format!("{setting} {} {command} -b {servers}", program.display()),
    )
}

fn saved_by_key(terminal: &Terminal) -> Value {
    terminal.press("s");
    let text = terminal.shows("Saved fetchscope-");
    let name = text.split_whitespace().find(|word| word.ends_with("Z.json")).unwrap();
    serde_json::from_slice(&std::fs::read(terminal.directory().join(name)).unwrap()).unwrap()
}

#[test]
fn the_view_of_brokers_shows_an_event_follows_a_resize_and_leaves_its_summary() {
    let lab = lab();
    let terminal = terminal(&lab, (80, 24), "", "diagnose --watch --topic orders --duration 2s");
    terminal.shows("Diagnosis at");
    let fault = lab.delay(3, ms(400));
    let text = terminal.shows("> 3 127.0.0.1:9");
    assert!(text.lines().last().unwrap().contains("q quit") && !text.contains("rack"), "{text}");
    terminal.shows("ms late, network on time");
    assert!(terminal.has_colour());
    drop(fault);

    terminal.resize(200, 50);
    terminal.shows("host rack state");
    lab::wait_until("the keys are in the last line", || {
        terminal.text().lines().nth(49).is_some_and(|line| line.contains("q quit"))
    });
    terminal.press("Enter");
    terminal.shows("Details of broker 3");
    terminal.press("p");
    let paused = terminal.shows("PAUSED");
    std::thread::sleep(ms(1500));
    assert_eq!(terminal.text(), paused);
    assert!(rows(&saved_by_key(&terminal)["events"], "broker").contains(&3.into()));

    terminal.press("q");
    terminal.shows("exit=0 echo=on");
    terminal.shows("broker 3, requests");
    assert!(terminal.is_restored() && terminal.text().contains("Verdict:"));
}

#[test]
fn the_view_of_groups_fits_both_sizes_and_every_exit_restores_the_terminal() {
    let lab = lab();
    let groups: Vec<_> = (0..60).map(|number| format!("viewed-{number}")).collect();
    lab.commit_to_each(&groups, ORDERS, &[19_990; 6]);
    lab.commit_to_each(&groups[7..8], ORDERS, &[10_000; 6]);
    let watch = "lag --watch --interval 500ms --group-pattern 'viewed-.*' --warn 5000";
    for (size, setting) in [((80, 24), "NO_COLOR=1"), ((200, 50), "")] {
        let terminal = terminal(&lab, size, setting, watch);
        terminal.shows("> viewed-7 warn");
        terminal.shows("of 60");
        assert_eq!(terminal.has_colour(), setting.is_empty());
        terminal.press("Enter");
        terminal.shows("backlog 10,000");
        terminal.press("Down");
        terminal.shows("Details of group 'viewed-0'");
        assert_eq!(saved_by_key(&terminal)["groups"].as_array().unwrap().len(), 60);
        if setting.is_empty() {
            terminal.terminate()
        } else {
            terminal.press("C-c")
        }
        let text = terminal.shows("exit=130 echo=on");
        assert!(terminal.is_restored() && text.contains("Verdict: warn"), "{text}");
    }

    let plain = terminal(&lab, (80, 24), "", &format!("{watch} --plain"));
    plain.shows("Verdict: warn");
    assert!(plain.is_restored());
    let failing = terminal(&lab, (80, 24), "", "lag --watch --topic no-such-topic");
    failing.shows("does not exist");
    failing.shows("exit=2 echo=on");
    assert!(failing.is_restored());
}
