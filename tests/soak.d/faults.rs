//! What the soak does to instances, brokers and the database. Faults overlap, but only one at a
//! time strikes each instance, the cluster or the database.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{Scope, sleep};
use std::time::Duration;

use crate::support::{Config, Fault, Process, Proxy, Servers, Setup, wait_until};

#[derive(Clone, Copy)]
enum Strike {
    KillInstance,
    StopInstance,
    FreezeInstance,
    KillBroker,
    FreezeBroker,
    CrashDatabase,
    CutDatabase(Fault),
}

/// Each with its name and weight.
const STRIKES: [(Strike, &str, usize); 9] = [
    (Strike::KillInstance, "instance killed", 8),
    (Strike::StopInstance, "instance restarted", 2),
    (Strike::FreezeInstance, "instance frozen", 6),
    (Strike::KillBroker, "broker killed", 1),
    (Strike::FreezeBroker, "broker frozen", 1),
    (Strike::CrashDatabase, "database crashed", 1),
    (Strike::CutDatabase(Fault::Down), "database unreachable", 1),
    (Strike::CutDatabase(Fault::Swallow), "database connections silent", 1),
    (Strike::CutDatabase(Fault::DropCommitReply), "replies to COMMIT lost", 2),
];

pub struct Deployment<'a> {
    config: Config,
    instances: [Mutex<Option<Process>>; 3],
    brokers: &'a Servers,
    database: (&'a Servers, &'a str),
    proxy: Proxy,
    /// Whether a fault is at work: on each instance, the cluster, the database.
    busy: [AtomicBool; 5],
    struck: Mutex<BTreeMap<&'static str, u32>>,
}

impl<'a> Deployment<'a> {
    pub fn start(setup: &Setup, brokers: &'a Servers, server: &'a Servers, name: &'a str) -> Self {
        let proxy = Proxy::to_database(&setup.database);
        let config = setup.config.with_database(&proxy.address);
        let instances = [(); 3].map(|()| Mutex::new(Some(config.start())));
        let (busy, struck) = Default::default();
        Self { config, instances, brokers, database: (server, name), proxy, busy, struck }
    }

    /// Begins a random fault, which ends by itself, and gives its name.
    pub fn strike<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        random: &mut fastrand::Rng,
    ) -> &'static str {
        let lots = STRIKES.iter().flat_map(|lot| std::iter::repeat_n(lot, lot.2));
        let &(strike, name, _) = random.choice(lots.collect::<Vec<_>>()).unwrap();
        // Some outlast the session of a member or a broker, and some don't.
        let (which, length) = (random.usize(..3), Duration::from_millis(random.u64(200..7000)));
        let busy = &self.busy[match strike {
            Strike::KillInstance | Strike::StopInstance | Strike::FreezeInstance => which,
            Strike::KillBroker | Strike::FreezeBroker => 3,
            Strike::CrashDatabase | Strike::CutDatabase(_) => 4,
        }];
        wait_until("the last fault there to end", || !busy.swap(true, SeqCst));
        scope.spawn(move || {
            self.suffer(strike, which, length);
            busy.store(false, SeqCst);
        });
        *self.struck.lock().unwrap().entry(name).or_default() += 1;
        name
    }

    fn suffer(&self, strike: Strike, which: usize, length: Duration) {
        let instance = || self.instances[which].lock().unwrap();
        let broker = format!("kafka-{}", which + 1);
        match strike {
            Strike::KillInstance | Strike::StopInstance => {
                let process = instance().take().unwrap();
                match strike {
                    Strike::KillInstance => process.kill(),
                    _ => drop(process.stop()),
                }
                *instance() = Some(self.config.start());
            }
            Strike::FreezeInstance => {
                instance().as_ref().unwrap().freeze();
                sleep(length);
                instance().as_ref().unwrap().wake();
            }
            Strike::KillBroker => {
                self.brokers.end(&broker, "KILL");
                self.brokers.revive();
            }
            Strike::FreezeBroker => {
                self.brokers.signal(&broker, "STOP");
                sleep(length);
                self.brokers.signal(&broker, "CONT");
            }
            Strike::CrashDatabase => {
                let (server, name) = self.database;
                // SIGQUIT is PostgreSQL's crash that takes its child processes along.
                server.end(name, if name == "postgres" { "QUIT" } else { "KILL" });
                server.revive();
            }
            Strike::CutDatabase(fault) => {
                self.proxy.set(fault);
                sleep(length / 2);
                self.proxy.set(Fault::None);
            }
        }
    }

    /// Ends the instances, and says how often each fault struck.
    pub fn stop(self) -> BTreeMap<&'static str, u32> {
        for instance in self.instances {
            instance.into_inner().unwrap().unwrap().stop();
        }
        self.struck.into_inner().unwrap()
    }
}
