use super::*;
use crate::model::testing::{Shape, perf_run};

fn parse(text: &str) -> Result<Scenario, String> {
    Scenario::parse(text, "test", FetchOptions::default())
}

#[test]
fn defaults_fill_in_and_sweeps_multiply() {
    let scenario = parse(
        "[defaults]\nduration = '3s'\nloop = true\nconcurrency = [1, 4]\n\
         [[step]]\nname = 'a'\nrate = ['1MiB/s', '2MiB']\n[[step]]\nconcurrency = 2\nfetch_size = 4096\nrepeats = 3",
    )
    .unwrap();
    let names: Vec<_> = scenario.steps.iter().map(|step| step.name.as_str()).collect();
    assert_eq!(
        names,
        [
            "a, 1 lane, 1MiB/s",
            "a, 1 lane, 2MiB/s",
            "a, 4 lanes, 1MiB/s",
            "a, 4 lanes, 2MiB/s",
            "step 2"
        ]
    );
    let (paced, last) = (scenario.steps[3].options, &scenario.steps[4]);
    assert_eq!(
        (paced.engine, paced.rate, paced.duration_s),
        (Engine::Wire, Some(2 << 20), Some(Seconds(3.0)))
    );
    assert_eq!(
        (last.options.engine, last.options.fetch_size, last.repeats),
        (Engine::Client, 4096, 3)
    );
}

#[test]
fn values_that_flags_refuse_as_ambiguous_keep_their_meaning() {
    let text = "[[step]]\nduration = '1M'\nrate = ['10mb/s', '100Mb', '800kb/s', '8Mb/s']";
    let steps = parse(text).unwrap().steps;
    let rates = Vec::from_iter(steps.iter().map(|step| step.options.rate.unwrap()));
    assert_eq!(rates, [10_000_000, 100_000_000, 800_000, 1_000_000]);
    assert!(steps[0].options.duration_s > Some(Seconds(30.0 * 86_400.0)));
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    let wide =
        format!("[[step]]\nconcurrency = {0:?}\nfetch_size = {0:?}", Vec::from_iter(1..=100));
    for (text, why) in [
        (
            "[[step]]\nname = 'a'\nfetch-size = 1",
            "line 3: unknown key 'fetch-size'; did you mean 'fetch_size'?",
        ),
        ("[[step]]\n[step.expect]\np98_under = '1s'", "line 3: unknown key 'p98_under'"),
        ("colour = 1", "line 1: unknown key 'colour'; the keys here are"),
        ("[[step]]\n\nduration = 5", "line 3: give the time a unit"),
        ("[[step]]\nconcurrency = [1, 0]", "line 2: write a number of lanes"),
        ("[[step]]\n[[step]]\nloop = true", "line 2: loop would never end"),
        ("[[step]]\nkind = 'capacity'", "needs a latency_budget"),
        ("[[step]]\nrate = '1MiB'\nengine = 'client'", "needs engine"),
        ("[[step]]\nname = 'a'\n[[step]]\nname = 'a'", "line 3: an earlier step is named 'a'"),
        ("format_version = 2\nnew = 1", "upgrade it"),
        ("[[step]]\nrepeats = 4000000000", "at most 1000 runs"),
        (&wide, "at most 1000 runs"),
        ("", "has no step"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.contains(why), "{text}: {error}");
    }
}

#[test]
fn expectations_hold_the_worst_broker_and_never_pass_on_no_data() {
    let scenario =
        parse("[[step]]\nexpect = { p99_under = '20ms', min_rate = '100MiB/s' }").unwrap();
    let met = |shapes: &[Shape]| {
        Vec::from_iter(
            scenario.steps[0].expect.of_run(&perf_run(shapes)).iter().map(|check| check.met),
        )
    };
    assert_eq!(met(&[Shape::steady(2.0), Shape::steady(5.0)]), [Some(true); 2]);
    assert_eq!(met(&[Shape::steady(2.0), Shape::steady(12.0)]), [Some(true), Some(false)]);
    assert_eq!(met(&[Shape::steady(2.0), Shape { fetches: 0, ..Shape::steady(2.0) }]), [None; 2]);
}
