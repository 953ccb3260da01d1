//! Holds the manual against the rules.

use super::rules;

const REFERENCE: &str = include_str!("../../docs/reference.md");

#[test]
fn the_reference_lists_every_check_in_order_with_its_cause() {
    let (_, table) = REFERENCE.split_once("| Check | Cause | It needs |\n|---|---|---|\n").unwrap();
    let rows = table.lines().take_while(|line| !line.is_empty());
    let listed = rows.map(|row| Vec::from_iter(row.split(" | ").take(2)).join(" | "));
    let rules = rules::all().map(|rule| format!("| `{}` | `{}`", rule.check, rule.cause));
    assert_eq!(Vec::from_iter(listed), Vec::from_iter(rules));
}

#[test]
fn every_cause_has_a_section_in_the_manual() {
    let causes = include_str!("../../docs/causes.md");
    for rule in rules::all() {
        assert!(causes.contains(&format!("## `{}`\n", rule.cause)), "{}", rule.cause);
    }
}
