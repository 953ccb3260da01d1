//! The program's own description, and that the docs keep up with it.

use super::*;

#[test]
fn every_command_has_an_example_a_manual_section_and_completions() {
    let man = fetchscope().run("man");
    let bash = fetchscope().run("completions bash");
    assert_eq!(commands().len(), 13);
    for command in commands() {
        fetchscope()
            .run(&format!("{command} --help"))
            .exits(0)
            .prints(&format!("Example: fetchscope {command}"));
        man.exits(0).prints(&format!(".SH {}", command.to_uppercase()));
        bash.exits(0).prints(&format!("fetchscope,{command})"));
    }
}

#[test]
fn the_manual_has_real_sections_and_every_exit_code() {
    let man = fetchscope().run("man");
    let page = &man.exits(0).stdout;
    // NAME, SYNOPSIS, OPTIONS, LOGGING and EXIT STATUS, beside the commands.
    assert_eq!(page.matches("\n.SH ").count(), commands().len() + 5);
    assert_eq!(page.matches("\n.SS EXAMPLE\n").count(), commands().len());
    assert!(page.contains(".TP\n\\fB\\-\\-from\\-latest\\fR\n"));
    let (_, exit_status) = page.split_once("EXIT STATUS").unwrap();
    for code in [0, 1, 2, 3, 4, 130] {
        assert!(exit_status.contains(&format!(".TP\n\\fB{code}\\fR\n")), "{code}");
    }
}

#[test]
fn every_command_line_in_the_docs_uses_flags_that_exist() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = root
        .join("docs")
        .read_dir()
        .unwrap()
        .flatten()
        .map(|entry| entry.path())
        .chain([root.join("README.md")]);
    let text: String = pages
        .filter(|page| page.extension().unwrap() == "md")
        .map(|page| std::fs::read_to_string(page).unwrap())
        .collect();
    let text = text.replace("\\\n", " ");
    let lines: Vec<_> =
        text.lines().filter_map(|line| line.strip_prefix("    fetchscope ")).collect();
    assert!(lines.len() > 20);
    for line in lines {
        let help = fetchscope().run(&format!("{} --help", line.split(' ').next().unwrap()));
        for flag in line.split(' ').filter(|word| word.starts_with("--")) {
            help.exits(0).prints(flag);
        }
    }
}
