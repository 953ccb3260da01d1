//! Starts, stops and restarts the brokers.

mod java;
mod properties;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Mutex;

use crate::command::run;
use crate::janitor::Janitor;
use crate::jars::{self, NEWEST};
use crate::network::{Namespace, ROUTED};
use crate::{Proxy, Switch, switch, wait_until};

/// The id of the controller, or of ZooKeeper. It is a process of its own, so that any broker can
/// be frozen or killed.
const CONTROLLER: i32 = 0;
const KDC: i32 = -1;
/// The system property without which Kafka opens no URL for OAuth.
pub const ALLOWED_URLS: &str = "org.apache.kafka.sasl.oauthbearer.allowed.urls";

#[derive(Debug, Clone)]
pub struct Options {
    pub version: &'static str,
    pub brokers: i32,
    /// In a network namespace of its own, which takes root. Otherwise on this host's loopback.
    pub isolated: bool,
    /// Isolated, with each broker on a host of its own around a [`Switch`].
    pub switched: bool,
    /// Broker `id` stands in rack `id % 3`.
    pub racks: bool,
    /// With the listeners for TLS and SASL, and with ACLs.
    pub secure: bool,
    /// With a reporter that takes client telemetry, logs each push, and passes it on.
    pub telemetry: bool,
    /// In a secured lab: the SASL listener takes Kerberos alone. It needs MIT's KDC.
    pub kerberos: bool,
    /// With a replica selector that sends every consumer to a follower.
    pub redirects: bool,
    /// With two log directories whose writes can be slowed, and followers that soon leave the ISR.
    pub two_disks: bool,
    /// With disks whose [reads](Lab::read_speed) can have any speed.
    pub slow_reads: bool,
    /// Without the JVM's optimizing compiler, which keeps two cores busy for the first minutes.
    pub light_jit: bool,
    /// On a file system in memory of so many MiB, whatever room this host's disk has.
    pub memory_disk: Option<u32>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            version: NEWEST,
            brokers: 3,
            isolated: true,
            switched: false,
            racks: false,
            secure: false,
            telemetry: false,
            kerberos: false,
            redirects: false,
            two_disks: false,
            slow_reads: false,
            light_jit: false,
            memory_disk: None,
        }
    }
}

/// Broker `id` listens on the listener's port plus `id`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Listener {
    /// Behind a [`Proxy`] on every broker, so that all pay the same for it.
    Proxied = 9091,
    /// With nothing in between, for speed and for faults in the network.
    Direct = 19090,
    /// The lab's own traffic and replication, which no fault touches.
    Internal = 19190,
    /// In an isolated lab: at an address that its [`Host`](crate::Host)s can reach.
    Routed = 19890,
    /// The last broker lacks it.
    Partial = 20390,
    /// This and the rest are in a secured lab only.
    Tls = 19390,
    Mutual = 19490,
    Sasl = 19590,
    SaslTls = 19690,
    /// It advertises a port at which nobody listens.
    Misadvertised = 19790,
    /// TLS, advertised as `broker.lab.`, which the client must make resolve.
    Dotted = 19990,
    /// It takes only the signed tokens of [`Lab::token_server`].
    Oauth = 20090,
    /// TLS, on which broker 2's certificate has expired, and broker 1's has a week left.
    Expired = 20490,
}

/// Where the brokers listen for their proxies.
pub(crate) const BEHIND_PROXY: i32 = 19290;

impl Listener {
    pub fn port(self, broker: i32) -> u16 {
        (self as i32 + broker) as u16
    }

    fn protocol(self) -> &'static str {
        match self {
            Self::Tls | Self::Mutual | Self::Dotted | Self::Expired => "SSL",
            Self::Sasl | Self::Oauth => "SASL_PLAINTEXT",
            Self::SaslTls => "SASL_SSL",
            _ => "PLAINTEXT",
        }
    }

    fn name(self) -> String {
        format!("{self:?}").to_uppercase()
    }
}

pub struct Lab {
    pub options: Options,
    directory: PathBuf,
    classpath: String,
    namespace: Option<Namespace>,
    switch: Option<Switch>,
    proxies: Vec<Proxy>,
    processes: Mutex<(BTreeMap<i32, Child>, Janitor)>,
}

impl Lab {
    /// Starts a cluster, and waits until it serves. An isolated lab takes this thread along.
    pub fn start(options: Options) -> Self {
        let classpath = jars::classpath(options.version);
        let directory =
            tempfile::Builder::new().prefix("fetchscope-lab-").tempdir().unwrap().keep();
        let processes = Mutex::new((BTreeMap::new(), Janitor::start(&directory)));
        if let Some(mib) = options.memory_disk {
            run(Command::new("mount")
                .args(["-t", "tmpfs", "-o", &format!("size={mib}m"), "lab"])
                .arg(&directory));
        }
        let switch = options.switched.then(|| Switch::start(options.brokers));
        let namespace = (options.isolated && !options.switched)
            .then(|| Namespace::create(&format!("ip address add {ROUTED}/32 dev lo")));
        let mut lab = Self {
            options,
            directory,
            classpath,
            namespace,
            switch,
            proxies: Vec::new(),
            processes,
        };
        let proxy =
            |id| Proxy::start(&lab.address(Listener::Proxied, id), (BEHIND_PROXY + id) as u16);
        lab.proxies = lab.ids().map(|id| lab.on_host_of(id, || proxy(id))).collect();
        let plugins = [
            ("Reporter", lab.options.telemetry),
            ("FollowerSelector", lab.options.redirects),
            ("TokenValidator", lab.options.secure),
        ];
        for (class, _) in plugins.into_iter().filter(|(_, is_used)| *is_used) {
            lab.compile(class);
        }
        lab.build_preloaded();
        if lab.options.kerberos {
            lab.spawn_managed(KDC, lab.make_realm());
        }
        if lab.options.secure {
            lab.make_stores();
            lab.make_token_key();
        }
        std::thread::scope(|scope| {
            for id in CONTROLLER..=lab.options.brokers {
                let lab = &lab;
                scope.spawn(move || lab.configure(id));
            }
        });
        lab.launch(CONTROLLER);
        if !lab.has_controller() {
            wait_until("ZooKeeper listens", || {
                TcpStream::connect(lab.controller_address()).is_ok()
            });
        }
        lab.ids().for_each(|id| lab.launch(id));
        lab.wait_for_brokers();
        lab
    }

    /// Lets this thread reach the brokers.
    pub fn enter(&self) {
        self.namespace.iter().for_each(Namespace::enter);
        self.switch.iter().for_each(Switch::enter);
    }

    pub fn switch(&self) -> &Switch {
        self.switch.as_ref().expect("the lab is switched")
    }

    fn on_host_of<T>(&self, id: i32, work: impl FnOnce() -> T) -> T {
        match &self.switch {
            Some(switch) if id != CONTROLLER => switch.on(id as u8, work),
            _ => work(),
        }
    }

    fn host_of(&self, id: i32) -> String {
        match self.switch {
            Some(_) => switch::address(if id == CONTROLLER { switch::LAB } else { id as u8 }),
            None => "127.0.0.1".into(),
        }
    }

    fn controller_address(&self) -> String {
        format!("{}:19000", self.host_of(CONTROLLER))
    }

    pub fn ids(&self) -> std::ops::RangeInclusive<i32> {
        1..=self.options.brokers
    }

    pub fn address(&self, listener: Listener, broker: i32) -> String {
        let host = if listener == Listener::Routed { ROUTED.into() } else { self.host_of(broker) };
        format!("{host}:{}", listener.port(broker))
    }

    pub fn bootstrap(&self, listener: Listener) -> String {
        self.ids().map(|id| self.address(listener, id)).collect::<Vec<_>>().join(",")
    }

    pub fn proxy(&self, broker: i32) -> &Proxy {
        &self.proxies[broker as usize - 1]
    }

    /// A directory that goes away with the lab.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn log_directory(&self, broker: i32) -> PathBuf {
        self.directory.join(format!("data-{broker}"))
    }

    /// What a broker has printed since it last started.
    pub fn log(&self, broker: i32) -> String {
        fs::read_to_string(self.file(broker, "log")).unwrap_or_default()
    }

    pub fn pid(&self, broker: i32) -> u32 {
        self.processes.lock().unwrap().0[&broker].id()
    }

    /// Ends a broker as a crash would.
    pub fn kill(&self, broker: i32) {
        let (children, janitor) = &mut *self.processes.lock().unwrap();
        let mut child = children.remove(&broker).expect("the broker runs");
        janitor.watch(children.values().map(Child::id));
        child.kill().and_then(|()| child.wait()).expect("the broker ends");
    }

    /// Starts the brokers that were killed, and waits until all serve.
    pub fn revive(&self) {
        let dead = |id: &i32| !self.processes.lock().unwrap().0.contains_key(id);
        self.ids().filter(dead).for_each(|id| self.launch(id));
        self.wait_for_brokers();
    }

    fn wait_for_brokers(&self) {
        wait_until("all brokers serve", || {
            for (id, child) in &mut self.processes.lock().unwrap().0 {
                assert!(child.try_wait().unwrap().is_none(), "node {id} ended:\n{}", self.log(*id));
            }
            self.ids().all(|id| self.brokers_known_to(id) == self.ids().count())
        });
    }

    fn has_controller(&self) -> bool {
        jars::major(self.options.version) >= 3
    }

    fn file(&self, id: i32, extension: &str) -> PathBuf {
        self.directory.join(format!("node-{id}.{extension}"))
    }

    fn launch(&self, id: i32) {
        let mut java = self.java();
        java.args(["-Xms512m", "-Xmx512m", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"]);
        java.args(java::UNVERIFIED);
        java.arg(format!("-D{ALLOWED_URLS}={}", self.jwks_url()));
        java.args(self.options.light_jit.then_some("-XX:TieredStopAtLevel=1"));
        if id == CONTROLLER && !self.has_controller() {
            java.args(["-Dzookeeper.admin.enableServer=false", "-Dzookeeper.forceSync=no"]);
            java.arg("-Dzookeeper.jmx.log4j.disable=true");
            java.arg("org.apache.zookeeper.server.ZooKeeperServerMain");
        } else {
            java.arg("kafka.Kafka");
        }
        java.arg(self.file(id, "properties"));
        self.preload(id, &mut java);
        self.on_host_of(id, || self.spawn_managed(id, java));
    }

    /// Starts a process that ends with the lab.
    fn spawn_managed(&self, id: i32, mut command: Command) {
        let log = File::create(self.file(id, "log")).unwrap();
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let (children, janitor) = &mut *self.processes.lock().unwrap();
        children.insert(
            id,
            child.unwrap_or_else(|e| panic!("the lab needs {:?}: {e}", command.get_program())),
        );
        janitor.watch(children.values().map(Child::id));
    }

    fn configure(&self, id: i32) {
        let path = self.file(id, "properties");
        fs::write(&path, self.properties(id)).unwrap();
        if self.has_controller() {
            let format =
                ["kafka.tools.StorageTool", "format", "-t", "ZmV0Y2hzY29wZS1sYWItMQ", "-c"];
            let users = if self.options.secure && id == CONTROLLER {
                self.scram_users()
            } else {
                Vec::new()
            };
            let mut java = self.java();
            java.arg("-XX:TieredStopAtLevel=1").args(java::UNVERIFIED);
            run(java.args(format).arg(path).args(users));
        }
    }
}
