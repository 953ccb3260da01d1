//! The report as one self-contained HTML page: no script, and nothing loaded from elsewhere.
//! Its markup and its style sheet are in `templates/`.

mod chart;

use askama::Template;

use crate::report::page::{Block, Page, Tone};

#[derive(Template)]
#[template(path = "page.html")]
struct Document<'a> {
    page: &'a Page,
}

pub fn render(page: &Page) -> String {
    format!("{}\n", Document { page })
}

/// The class in `style.css` that colours a verdict.
fn tone_class(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "good",
        Tone::Doubtful => "doubtful",
        Tone::Bad => "bad",
    }
}

/// The template's own filters, which askama finds by this module's name.
mod filters {
    use crate::model::text;

    #[askama::filter_fn]
    pub fn escape_controls(
        value: impl std::fmt::Display,
        _: &dyn askama::Values,
    ) -> askama::Result<String> {
        Ok(text::escape_controls(&value.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Contrast;
    use crate::report::page::{Axis, Bars, Chart, Colour, Detail, Grid, Line, Mark};

    #[test]
    fn no_text_on_the_page_becomes_markup_or_a_control_character() {
        let text = || "<x a=\"\x1b\"> `<x>\u{202e}`".to_owned();
        let colour = Colour::Suspect(0);
        let pair =
            Contrast { metric: text(), unit: text(), names: [text(), text()], values: [1.0, 2.0] };
        let line = || Line { name: text(), colour, dashed: false, points: vec![(1.0, 1.0)] };
        let axis = Axis::Linear("ms");
        let mut grid = Grid::new(&[""], 0..1);
        grid.header = vec![text()];
        grid.rows = vec![(true, vec![text()])];
        let mut page = Page {
            title: text(),
            blocks: vec![
                Block::Prose(text()),
                Block::Command("Repeat:", text()),
                Block::Table(text(), grid),
            ],
            findings: vec![Detail { lead: text(), message: text(), evidence: vec![text()] }],
            verdict: None,
            certainty: vec![text()],
            actions: vec![text()],
            overview: vec![
                Block::Bars(text(), Bars(vec![pair])),
                Block::List("Ruled out", vec![text()]),
            ],
            legend: Vec::new(),
            is_brief: false,
            consequences: vec![text()],
            warnings: vec![text()],
            facts: vec![("Host", text())],
            charts: vec![
                Chart::Lines { title: text(), x: axis, y: axis, lines: vec![line()] },
                Chart::Timeline {
                    title: text(),
                    y: axis,
                    lines: vec![line()],
                    marks: vec![Mark { from: 1.0, to: 2.0, colour, text: text() }],
                },
                Chart::Heat { title: text(), rows: vec![(text(), vec![(text(), 1.0)])] },
            ],
        };
        page.conclude(Tone::Bad, text(), &text());
        let html = render(&page);
        for raw in ["<x", "a=\"", "\x1b", "\u{202e}"] {
            assert!(!html.contains(raw), "{raw:?}");
        }
        assert!(html.contains(r"<code>&#60;x&#62;\u{202e}</code>"));
        assert_eq!(html.matches("<figure").count(), 4);
    }
}
