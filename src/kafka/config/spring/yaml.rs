//! Flattens YAML to keys and values as Spring does. Every value stays the text that was written.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;
use saphyr_parser::{Event, Parser, ScalarStyle};

const MAX_DEPTH: usize = 64;
/// Of all keys and values. Aliases of aliases can make a small file stand for any amount of them.
const MAX_FLAT_BYTES: usize = 16 << 20;
/// What a node costs beside its text.
const NODE_BYTES: usize = 64;
const TOO_LARGE: &str = "it is nested too deeply, or stands for more than 16 MiB";

/// A key such as `a.b[0]`, its value and its line.
pub type Pair = (String, String, usize);

enum Content {
    Text(String),
    List(Vec<Rc<Node>>),
    /// Keys and values in turn.
    Map(Vec<Rc<Node>>),
}

struct Node {
    content: Content,
    line: usize,
    depth: usize,
}

/// The pairs of each document. An error holds its line, and quotes nothing of the text.
pub fn parse(text: &str) -> Result<Vec<Vec<Pair>>, (usize, String)> {
    // In a source tree, Maven has not yet replaced `@name@`, with which no YAML value may start.
    static MAVEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?mR)([:-] +)(@[\w.-]+@)[ \t]*$").expect("valid"));
    let text = MAVEN.replace_all(text, "$1'$2'");
    let mut documents = Vec::new();
    let mut anchors = HashMap::<usize, Rc<Node>>::new();
    let mut open: Vec<(usize, Vec<Rc<Node>>)> = Vec::new();
    let mut budget = MAX_FLAT_BYTES;
    for (count, event) in Parser::new_from_str(&text).enumerate() {
        let (event, span) = event.map_err(|error| {
            let why =
                error.info().split('`').next().unwrap_or_default().trim_end_matches([':', ' ']);
            (error.marker().line(), why.to_owned())
        })?;
        let line = span.start.line();
        let new = |content, depth| Rc::new(Node { content, line, depth });
        let (node, anchor) = match event {
            Event::Scalar(value, style, anchor, _) => {
                let is_null = style == ScalarStyle::Plain && matches!(&*value, "~" | "null");
                (new(Content::Text(if is_null { String::new() } else { value.into() }), 0), anchor)
            }
            Event::Alias(anchor) => {
                let node =
                    anchors.get(&anchor).ok_or((line, "an alias holds itself".to_owned()))?;
                (node.clone(), 0)
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push((anchor, Vec::new()));
                if open.len() > MAX_DEPTH {
                    return Err((line, TOO_LARGE.into()));
                }
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let (anchor, children) = open.pop().unwrap_or_default();
                let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
                let kind = if event == Event::MappingEnd { Content::Map } else { Content::List };
                (new(kind(children), depth), anchor)
            }
            _ => continue,
        };
        if node.depth > MAX_DEPTH || count > MAX_FLAT_BYTES / NODE_BYTES {
            return Err((line, TOO_LARGE.into()));
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        match open.last_mut() {
            Some((_, children)) => children.push(node),
            None => {
                let mut pairs = Vec::new();
                flatten("", &node, &mut pairs, &mut budget).ok_or((line, TOO_LARGE.to_owned()))?;
                documents.push(pairs);
            }
        }
    }
    Ok(documents)
}

/// `None` once the budget of bytes is spent.
fn flatten(key: &str, node: &Node, pairs: &mut Vec<Pair>, budget: &mut usize) -> Option<()> {
    *budget = budget.checked_sub(key.len() + NODE_BYTES)?;
    match &node.content {
        Content::Text(value) => {
            *budget = budget.checked_sub(value.len())?;
            pairs.push((key.into(), value.clone(), node.line));
        }
        Content::List(items) => {
            for (index, item) in items.iter().enumerate() {
                flatten(&format!("{key}[{index}]"), item, pairs, budget)?;
            }
        }
        Content::Map(children) => {
            *budget = budget.checked_sub(children.len())?;
            let entries = children.as_chunks().0.iter().filter_map(|[name, value]| {
                // An unquoted `[a.b]` is a list to YAML, and a name to Spring.
                let name = match &name.content {
                    Content::List(items) => &items.first()?.content,
                    content => content,
                };
                if let Content::Text(name) = name { Some((name, value)) } else { None }
            });
            // What `<<` merges in comes first, so that the map's own keys override it.
            let (merged, own): (Vec<_>, Vec<_>) = entries.partition(|(name, _)| *name == "<<");
            for (_, value) in merged {
                let maps = match &value.content {
                    Content::List(maps) => &maps[..],
                    _ => std::slice::from_ref(value),
                };
                maps.iter().rev().try_for_each(|map| flatten(key, map, pairs, budget))?;
            }
            for (name, value) in own {
                let dot = if key.is_empty() { "" } else { "." };
                flatten(&format!("{key}{dot}{name}"), value, pairs, budget)?;
            }
        }
    }
    Some(())
}
