//! An application on this host that shares a broker's limits on connections with the tool under test.

use std::io;
use std::net::TcpStream;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use crate::admin::{read_frame, write_frame};
use crate::{Fault, Lab, Listener};

/// How the application's new connections fared.
#[derive(Debug, Default)]
pub struct Connects {
    pub tried: u32,
    pub refused: u32,
    pub longest_wait: Duration,
}

/// A connection on which the broker has responded.
fn connect(address: &str) -> io::Result<TcpStream> {
    /// ApiVersions in version 0, without a client id.
    const REQUEST: [u8; 10] = [0, 18, 0, 0, 0, 0, 0, 1, 0xff, 0xff];
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    write_frame(&mut stream, &REQUEST)?;
    read_frame(&mut stream).map(|_| stream)
}

impl Lab {
    /// Sets a limit such as `max.connections.per.ip` on all brokers.
    pub fn limit_connections(&self, key: &'static str, limit: u32) -> Fault<'_> {
        const BROKER: i8 = 4;
        self.set_configs(BROKER, "", &[(key, Some(&limit.to_string()))]);
        Fault::until(move || self.set_configs(BROKER, "", &[(key, None)]))
    }

    /// During `work`, an application keeps `held` connections to the broker, and makes a short one in
    /// each `period`.
    pub fn beside_application<T>(
        &self,
        (listener, broker): (Listener, i32),
        held: usize,
        period: Duration,
        work: impl FnOnce() -> T,
    ) -> (T, Connects) {
        let address = self.address(listener, broker);
        let _held = Vec::from_iter((0..held).map(|_| connect(&address).unwrap()));
        let (working, ended) = channel::<()>();
        std::thread::scope(|scope| {
            let application = scope.spawn(move || {
                let mut connects = Connects::default();
                while ended.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                    let started = Instant::now();
                    connects.tried += 1;
                    connects.refused += u32::from(connect(&address).is_err());
                    connects.longest_wait = connects.longest_wait.max(started.elapsed());
                }
                connects
            });
            let done = work();
            drop(working);
            (done, application.join().unwrap())
        })
    }

    /// Has the proxied listener offer no request that tells of a broker's settings, as a service does.
    pub fn hide_settings(&self) -> Fault<'_> {
        // Produce, by which librdkafka tells the format of records; Fetch, ListOffsets, Metadata and ApiVersions.
        self.offer_only(&[(0, 8), (1, 11), (2, 5), (3, 10), (18, 3)])
    }

    /// The same, but with the requests of classic groups.
    pub fn hide_settings_but_for_groups(&self) -> Fault<'_> {
        self.offer_only(&[
            (0, 8),
            (1, 11),
            (2, 5),
            (3, 10),
            (8, 7),
            (9, 5),
            (10, 2),
            (11, 5),
            (12, 3),
            (13, 3),
            (14, 3),
            (15, 4),
            (16, 2),
            (18, 3),
        ])
    }

    fn offer_only(&self, offered: &'static [(i16, i16)]) -> Fault<'_> {
        self.ids().for_each(|id| self.proxy(id).pin_versions(offered));
        Fault::until(|| self.ids().for_each(|id| self.proxy(id).pin_versions(&[])))
    }
}
