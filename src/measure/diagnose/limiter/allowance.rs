//! A token bucket for connections or bytes. It reads no clock.

use std::time::Duration;

use crate::system::clock::Instant;

#[derive(Debug)]
pub struct Allowance {
    per_second: f64,
    capacity: f64,
    /// Negative once more was used than had been asked for.
    tokens: f64,
    at: Instant,
}

impl Allowance {
    pub fn empty(per_second: f64, capacity: f64, now: Instant) -> Self {
        Self { per_second, capacity, tokens: 0.0, at: now }
    }

    pub fn full(per_second: f64, capacity: f64, now: Instant) -> Self {
        Self { tokens: capacity, ..Self::empty(per_second, capacity, now) }
    }

    /// Takes `amount`, or says how long it will be until there is enough. An amount above the
    /// capacity raises that.
    pub fn take(&mut self, amount: f64, now: Instant) -> Result<(), Duration> {
        self.capacity = self.capacity.max(amount);
        self.refill(now);
        if self.tokens < amount {
            return Err(Duration::from_secs_f64((amount - self.tokens) / self.per_second));
        }
        self.tokens -= amount;
        Ok(())
    }

    /// Adds what has been gained until `now`.
    pub fn refill(&mut self, now: Instant) {
        let gained = (now - self.at).as_secs_f64() * self.per_second;
        self.tokens = (self.tokens + gained).min(self.capacity);
        self.at = self.at.max(now);
    }

    /// Changes it from the last refill on. A debt stays.
    pub fn set(&mut self, per_second: f64, capacity: f64) {
        *self = Self { per_second, capacity, tokens: self.tokens.min(capacity), ..*self };
    }

    /// Whether `amount` can be taken at that time.
    pub fn has(&self, amount: f64, at: Instant) -> bool {
        self.tokens + (at - self.at).as_secs_f64() * self.per_second >= amount
    }

    pub fn rate(&self) -> f64 {
        self.per_second
    }

    /// Takes `amount` that has been used already; a negative one gives back.
    pub fn charge(&mut self, amount: f64) {
        self.tokens -= amount;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allowance_saves_up_only_its_capacity_and_a_debt_is_waited_off() {
        let start = Instant::now();
        let mut allowance = Allowance::empty(8.0, 3.0, start);
        assert_eq!(allowance.take(1.0, start), Err(Duration::from_millis(125)));
        let later = start + Duration::from_secs(60);
        assert_eq!((0..9).filter(|_| allowance.take(1.0, later).is_ok()).count(), 3);
        allowance.charge(7.0);
        assert_eq!(allowance.take(1.0, later), Err(Duration::from_secs(1)));
    }
}
