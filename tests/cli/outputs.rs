//! Several outputs of one result.

use super::*;

#[test]
fn each_output_gets_the_format_of_its_extension() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    let flags = ["result.json", "ticket.md", "report.html", "other.txt"]
        .map(|name| format!("--output {}", path(name).display()));
    let run = Embedded::start().perf(&format!("{} --output - --format csv", flags.join(" ")));
    let read = |name| std::fs::read_to_string(path(name)).unwrap();
    assert_eq!(run.exits(0).stdout, read("other.txt"));
    assert!(read("other.txt").lines().next().unwrap().contains(",partition,"));
    assert!(read("ticket.md").starts_with("# fetchscope perf\n\n**Verdict: "));

    let host = &load(&path("result.json"))["host"];
    let address = &host["addresses"][0];
    assert_eq!(address["address"], "127.0.0.1");
    let [name, interface] = [&host["name"], &address["interface"]].map(|it| it.as_str().unwrap());
    assert!(read("report.html").contains(&format!("{name} (127.0.0.1, {interface})")));
}

#[test]
fn a_bad_or_repeated_output_is_refused_before_any_is_written() {
    let directory = tempfile::tempdir().unwrap();
    let good = directory.path().join("good.json");
    for (second, why) in [
        (directory.path().join("./good.json"), "twice"),
        (directory.path().join("missing/report.html"), "cannot write"),
        (directory.path().join("metrics.prom"), "only the formats"),
    ] {
        let outputs = format!("--output {} --output {}", good.display(), second.display());
        fetchscope().run(&format!("report {} {outputs}", fixture("compare"))).exits(2).says(why);
        assert!(!good.exists());
    }
}

#[test]
fn an_output_that_fails_at_the_end_costs_no_other() {
    let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
    let line = format!("report {} -o /dev/full -o {}", fixture("perf"), file.path().display());
    fetchscope().run(&line).exits(1).says("it went to stdout instead");
    assert_eq!(load(file.path())["command"], "perf");
}
