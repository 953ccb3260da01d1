//! The times of a watch's pings in a bounded number of windows.

use jiff::Timestamp;

use crate::model::{
    BrokerHistory, BrokerId, Millis, PingWindow, Seconds, WatchHistory, timestamp, unix_time,
};

/// For all brokers together, within these limits for each.
const MAX_WINDOWS: usize = 30_000;
const MAX_WINDOWS_PER_BROKER: [usize; 2] = [30, 600];

pub fn new_history(start: Timestamp) -> WatchHistory {
    WatchHistory {
        start,
        end: start,
        window_s: Seconds(1.0),
        brokers: Vec::new(),
        event_counts: Vec::new(),
        diagnoses: 0,
        suspect_diagnoses: 0,
    }
}

pub fn record_ping(history: &mut WatchHistory, broker: BrokerId, at: Seconds, time: Millis) {
    let row =
        history.brokers.binary_search_by_key(&broker, |row| row.broker).unwrap_or_else(|place| {
            history.brokers.insert(place, BrokerHistory { broker, windows: Vec::new() });
            place
        });
    history.end = history.end.max(timestamp(at));
    let [few, many] = MAX_WINDOWS_PER_BROKER;
    let room = (MAX_WINDOWS / history.brokers.len()).clamp(few, many);
    let elapsed = at - unix_time(history.start);
    while elapsed / history.window_s >= room as f64 {
        history.window_s = history.window_s * 2.0;
        for row in &mut history.brokers {
            let pairs = row.windows.chunks(2);
            row.windows = pairs.map(|pair| pair.iter().flatten().copied().reduce(sum)).collect();
        }
    }
    let index = (elapsed / history.window_s) as usize;
    let windows = &mut history.brokers[row].windows;
    windows.resize(windows.len().max(index + 1), None);
    let ping = PingWindow { pings: 1, total_ms: time, max_ms: time };
    windows[index] = Some(windows[index].map_or(ping, |window| sum(window, ping)));
}

fn sum(a: PingWindow, b: PingWindow) -> PingWindow {
    // To the microsecond, which keeps saved results short.
    let total_ms = Millis(((a.total_ms + b.total_ms).0 * 1000.0).round() / 1000.0);
    PingWindow { pings: a.pings + b.pings, total_ms, max_ms: a.max_ms.max(b.max_ms) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_fits_and_keeps_every_ping_and_the_slowest() {
        let mut history = new_history(Timestamp::UNIX_EPOCH);
        for minute in 0..43_200 {
            let time = Millis(if minute == 7 { 400.0 } else { 1.0 });
            record_ping(&mut history, BrokerId(1), Seconds(f64::from(minute) * 60.0), time);
        }
        let windows = &history.brokers[0].windows;
        assert!((300..=600).contains(&windows.len()));
        assert_eq!(windows.iter().flatten().map(|window| window.pings).sum::<u64>(), 43_200);
        assert_eq!(windows[0].unwrap().max_ms, Millis(400.0));
    }
}
