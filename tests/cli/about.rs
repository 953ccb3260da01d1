//! The program's own description, and that the docs keep up with it.

use super::*;

#[test]
fn every_command_has_an_example_a_manual_section_and_completions() {
    let (man, bash) = (fetchscope().run("man"), fetchscope().run("completions bash"));
    assert_eq!(commands().len(), 12);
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
