//! The whole result, as `report`, `compare` and `merge` read it.

use crate::model::text::is_unsafe_to_print;

/// Indented if `pretty`, unless that makes it too large to attach to a ticket.
pub fn render(document: &impl serde::Serialize, pretty: bool) -> String {
    let compact = serde_json::to_string(document).expect("documents have only string keys");
    let indented =
        (pretty && compact.len() < 1 << 20).then(|| serde_json::to_string_pretty(document).ok());
    // serde_json does not escape DEL, C1 controls or text-direction characters, and a terminal
    // would act on them.
    let escaped = |c: char| format!("\\u{:04x}", u32::from(c));
    let text = indented.flatten().unwrap_or(compact) + "\n";
    if text.is_ascii() && !text.contains('\x7f') {
        return text;
    }
    text.chars()
        .map(|c| if c >= '\x7f' && is_unsafe_to_print(c) { escaped(c) } else { c.into() })
        .collect()
}
