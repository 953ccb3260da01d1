//! A thread that decodes one response while its lane fetches the next.

use std::ops::Range;
use std::sync::mpsc::{Receiver, Sender, channel};

use crate::kafka::protocol::batch::{Aborted, BatchError};
use crate::kafka::protocol::records::{CountRange, Counted, RecordCounter};
use crate::model::error::Result;
use crate::system::clock::Instant;
use crate::system::limits;

pub struct Job {
    pub buffer: Vec<u8>,
    /// Where in the buffer the batches are.
    pub records: Range<usize>,
    pub aborted: Vec<Aborted>,
    pub wanted: CountRange,
}

pub struct Decoded {
    pub counted: Result<Counted, BatchError>,
    pub at: Instant,
}

pub struct Decoder {
    jobs: Sender<Job>,
    done: Receiver<(Vec<u8>, Decoded)>,
    /// While a job is under way, the offset at which its headers say that it ends.
    pub expected_offset: Option<i64>,
    /// The buffer of the last job.
    pub spare: Vec<u8>,
}

impl Decoder {
    /// The thread ends when this is dropped.
    pub fn start() -> Result<Self> {
        let (jobs, inbox) = channel::<Job>();
        let (outbox, done) = channel();
        limits::spawn("decoder", move || {
            let mut counter = RecordCounter::new(true);
            for job in inbox {
                let counted = counter.count(&job.buffer[job.records], &job.aborted, job.wanted);
                let _ = outbox.send((job.buffer, Decoded { counted, at: Instant::now() }));
            }
        })?;
        Ok(Self { jobs, done, expected_offset: None, spare: Vec::new() })
    }

    pub fn begin(&mut self, job: Job, expected_offset: i64) {
        self.expected_offset = Some(expected_offset);
        self.jobs.send(job).expect("the decoder's thread has ended");
    }

    /// Waits for the job that is under way, if any.
    pub fn finish(&mut self) -> Option<Decoded> {
        self.expected_offset.take()?;
        let (buffer, decoded) = self.done.recv().expect("the decoder's thread has ended");
        self.spare = buffer;
        Some(decoded)
    }
}
