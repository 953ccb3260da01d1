//! Reads a Fetch response through a [`BodyFilter`], in little memory and with little copying.

use std::time::Duration;

use super::body_filter::BodyFilter;
use super::timed_read::{FIRST_READ, PREFIX};
use super::{Connection, ProtocolError, Timing};
use crate::system::clock::{self, Instant};
use crate::system::limits::{self, Exhausted};

/// The most of one read. It fits a core's cache.
const MAX_READ: usize = 128 << 10;
/// To copy a smaller body costs less than the two system calls that would pass over it.
const MIN_DISCARDED: usize = 12 << 10;

impl Connection {
    /// Sends the encoded request, and leaves what `filter` keeps of the response in `self.response`.
    pub(super) async fn exchange_filtered(
        &mut self,
        mut filter: BodyFilter,
    ) -> Result<Timing, ProtocolError> {
        let mark = clock::Mark::now();
        let sent = Instant::now();
        self.stream.write_all(&self.request).await?;
        self.response.clear();
        let can_discard = self.stream.can_discard();
        let mut size = None;
        let mut received = 0;
        let mut first_byte = None;
        while size.is_none_or(|size| received < size) {
            let left = size.map(|size| size - received);
            let skippable = filter.skippable().min(left.unwrap_or(0));
            let read = if can_discard && skippable >= MIN_DISCARDED {
                let read = self.stream.discard(skippable, left.unwrap_or(1)).await?;
                filter.skip(read);
                read
            } else {
                let useful = filter.until_large_body(MIN_DISCARDED).filter(|_| can_discard);
                let wanted =
                    useful.unwrap_or(MAX_READ).min(MAX_READ).min(left.unwrap_or(FIRST_READ));
                limits::grow(&mut self.scratch, wanted)?;
                let read =
                    self.stream.read_of(&mut self.scratch[..wanted], left.unwrap_or(1)).await?;
                first_byte.get_or_insert_with(|| sent.elapsed());
                self.response.try_reserve(read).map_err(|_| Exhausted::Memory)?;
                filter.feed(&self.scratch[..read], &mut self.response);
                read
            };
            if read == 0 {
                return Err(self.eof_error(received));
            }
            received += read;
            if size.is_none() && received >= PREFIX {
                size = Some(self.frame_size(received)?);
            }
        }
        let total = sent.elapsed();
        filter.finish(&mut self.response);
        Ok(Timing {
            sent,
            first_byte: first_byte.unwrap_or(total),
            total,
            longest_gap: Duration::ZERO,
            bytes: received as u64,
            spans_pause: clock::Mark::now().spoils(mark, total),
            packet_order: None,
            peak_rate: None,
        })
    }
}
