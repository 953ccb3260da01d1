//! Snapshots of all help and of every report. Review a change with `cargo insta review`.

use super::*;

fn output(line: &str) -> Finished {
    Running::start(fetchscope().command(line).env("TZ", "UTC").env("COLUMNS", "100")).wait()
}

#[test]
fn help() {
    insta::assert_snapshot!("help", output("--help").exits(0).stdout);
    for command in commands() {
        let help = output(&format!("{command} --help"));
        insta::assert_snapshot!(format!("help-{command}"), help.exits(0).stdout);
    }
}

/// JSON is left out: `saved.rs` holds it against the fixture itself.
#[test]
fn reports() {
    let all = ["table", "csv", "html", "markdown", "prometheus", "hdr", "kafka"];
    let common = &all[..4];
    for (command, formats) in [
        ("perf", &all[..]),
        ("diagnose", &all[..6]),
        ("merge", &all[..6]),
        ("run", &[common, &["hdr"]].concat()),
        ("lag", &[common, &["prometheus"]].concat()),
        ("compare", common),
        ("seed", common),
        ("fleet", common),
    ] {
        for format in all {
            let report = output(&format!("report {} --format {format}", fixture(command)));
            if formats.contains(&format) {
                insta::assert_snapshot!(format!("{command}-{format}"), report.exits(0).stdout);
            } else {
                report.exits(2).says("only the formats");
            }
        }
    }
}
