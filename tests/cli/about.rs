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

#[test]
fn every_link_in_the_docs_leads_to_a_file_and_a_heading() {
    let docs = root().join("docs");
    let pages = docs.read_dir().unwrap().flatten().map(|entry| entry.path());
    let pages = pages.chain([root().join("README.md")]);
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        String::from_iter(kept).trim().to_lowercase().replace(' ', "-")
    };
    for page in pages.filter(|page| page.extension().unwrap() == "md") {
        for link in std::fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let link = link.split_once(')').unwrap().0;
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", page.display());
            if !heading.is_empty() {
                let text = std::fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(headings.any(|line| anchor(line) == heading), "{}: {link}", page.display());
            }
        }
    }
}
