//! The whole result, as `report`, `compare` and `merge` read it.

/// Indented if `roomy`, unless that makes it too large to attach to a ticket.
pub fn render(document: &impl serde::Serialize, roomy: bool) -> String {
    let compact = serde_json::to_string(document).expect("documents have only string keys");
    let indented =
        (roomy && compact.len() < 1 << 20).then(|| serde_json::to_string_pretty(document).ok());
    // JSON leaves these as they are, and a terminal would obey them.
    let escaped = |c: char| format!("\\u{:04x}", u32::from(c));
    let text = indented.flatten().unwrap_or(compact) + "\n";
    if text.is_ascii() && !text.contains('\x7f') {
        return text;
    }
    text.chars()
        .map(|c| if c >= '\x7f' && crate::model::text::steers(c) { escaped(c) } else { c.into() })
        .collect()
}
