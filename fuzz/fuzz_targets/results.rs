//! Saved results. One that opens is also judged, compared and rendered.
#![no_main]

use fetchscope::internals::{Format, Report, Saved, assess, compare, render, verdict};

fn show<R: Report>(result: &R) {
    for &format in [Format::Table, Format::Csv, Format::Html].iter().chain(R::MORE_FORMATS) {
        render(result, format, &Default::default(), Some(80));
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Saved::parse(text) {
        Ok(Saved::Run(run)) => {
            show(&*run);
            verdict(&run, &assess(&run));
            compare::runs(&run, &run, 1.5);
        }
        Ok(Saved::ScenarioResult(result)) => {
            show(&result);
            compare::scenarios(&result, &result, 1.5);
        }
        Ok(Saved::Comparison(result)) => show(&result),
        Ok(Saved::Lag(result)) => show(&result),
        Ok(Saved::SeedResult(result)) => show(&*result),
        Ok(Saved::Fleet(result)) => show(&*result),
        Err(_) => {}
    }
});
