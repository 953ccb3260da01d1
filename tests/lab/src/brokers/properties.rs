//! The properties file of each broker, and of the controller.

use super::{BEHIND_PROXY, CONTROLLER, Lab, Listener};
use crate::jars;

impl Lab {
    fn optional_properties(&self) -> String {
        let mut properties = String::new();
        if self.options.redirects {
            properties += "replica.selector.class=FollowerSelector\n";
        }
        if self.options.two_disks {
            properties += "replica.lag.time.max.ms=5000
                replica.socket.timeout.ms=4000
                replica.high.watermark.checkpoint.interval.ms=1000\n";
        }
        if self.options.version == jars::TIERED {
            properties += &format!(
                "remote.log.storage.system.enable=true
                remote.log.storage.manager.class.name=org.apache.kafka.server.log.remote.storage.LocalTieredStorage
                rsm.config.dir={}/remote
                remote.log.metadata.manager.listener.name=INTERNAL
                rlmm.config.remote.log.metadata.topic.replication.factor=1
                rlmm.config.remote.log.metadata.topic.num.partitions=1
                remote.log.manager.task.interval.ms=500
                log.retention.check.interval.ms=500\n",
                self.directory.display()
            );
        }
        properties
    }

    pub(super) fn properties(&self, id: i32) -> String {
        let data =
            Vec::from_iter(self.log_directories(id).iter().map(|path| path.display().to_string()))
                .join(",");
        let mut listeners = vec![Listener::Proxied, Listener::Direct, Listener::Internal];
        listeners.extend((id < self.options.brokers).then_some(Listener::Partial));
        listeners.extend(self.namespace.is_some().then_some(Listener::Routed));
        let mut security = String::new();
        if self.options.secure {
            listeners.extend([
                Listener::Tls,
                Listener::Mutual,
                Listener::Sasl,
                Listener::SaslTls,
                Listener::Misadvertised,
                Listener::Dotted,
                Listener::Oauth,
                Listener::Expired,
            ]);
            security = self.security_properties() + &self.oauth_properties();
            let store = [(2, "expired"), (1, "expiring")].into_iter().find(|(of, _)| *of == id);
            let key = "listener.name.expired.ssl.keystore.location";
            security.extend(
                store.map(|(_, name)| format!("{key}={}/{name}.p12\n", self.directory.display())),
            );
            security.extend(self.options.kerberos.then(|| self.kerberos_properties()));
        }
        let reporters = if self.options.telemetry { "Reporter" } else { "" };
        let list = |item: &dyn Fn(Listener) -> String| {
            listeners.iter().map(|&l| item(l)).collect::<Vec<_>>().join(",")
        };
        let plain = |l: Listener| format!("{}://{}", l.name(), self.address(l, id));
        let advertised = |l: Listener| match l {
            Listener::Misadvertised => format!("MISADVERTISED://127.0.0.1:{id}"),
            Listener::Dotted => format!("DOTTED://broker.lab.:{}", l.port(id)),
            _ => plain(l),
        };
        let bound = |l: Listener| match l {
            Listener::Proxied => format!("PROXIED://127.0.0.1:{}", BEHIND_PROXY + id),
            _ => plain(l),
        };
        let optional = self.optional_properties();
        let copies = self.options.brokers.min(3);
        let common = format!(
            "{security}{optional}log.dirs={data}
            listener.security.protocol.map=CONTROLLER:PLAINTEXT,{}
            offsets.topic.replication.factor={copies}
            offsets.topic.num.partitions=3
            transaction.state.log.replication.factor={copies}
            transaction.state.log.min.isr=1
            transaction.state.log.num.partitions=1
            metric.reporters={reporters}
            share.coordinator.state.topic.replication.factor={copies}
            share.coordinator.state.topic.num.partitions=1
            share.coordinator.state.topic.min.isr=1
            group.initial.rebalance.delay.ms=0
            log.cleaner.backoff.ms=200
            log.cleaner.dedupe.buffer.size=4194304
            log.index.size.max.bytes=1048576
            log.segment.delete.delay.ms=1000
            broker.heartbeat.interval.ms=1000
            broker.session.timeout.ms=7000
            auto.leader.rebalance.enable=false",
            list(&|l| format!("{}:{}", l.name(), l.protocol())),
        );
        let controller = self.controller_address();
        let rack =
            if self.options.racks { format!("broker.rack=r{}", id % 3) } else { String::new() };
        let quorum = format!(
            "node.id={id}
            controller.listener.names=CONTROLLER
            controller.quorum.voters={CONTROLLER}@{controller}"
        );
        let broker = format!(
            "listeners={}
            advertised.listeners={}
            inter.broker.listener.name=INTERNAL
            {rack}",
            list(&bound),
            list(&advertised),
        );
        match (id, self.has_controller()) {
            (CONTROLLER, true) => format!(
                "{common}\n{quorum}\nprocess.roles=controller\n\
                 listeners=CONTROLLER://{controller}"
            ),
            (CONTROLLER, false) => {
                format!("dataDir={data}\nclientPortAddress=127.0.0.1\nclientPort=19000")
            }
            (_, true) => format!("{common}\n{quorum}\n{broker}\nprocess.roles=broker"),
            (_, false) => {
                format!("{common}\n{broker}\nbroker.id={id}\nzookeeper.connect={controller}")
            }
        }
    }
}
