//! One seed's run: random steps, then calm, then the comparison.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use indicatif::ProgressBar;
use tallyfold::commands::recount::{self, Action, Findings, Options};
use tallyfold::config::FlushSettings;
use tallyfold::core::pipeline::{Now, Request};
use tallyfold::core::rollup::Shape;
use tallyfold::error::Result;
use tallyfold::services::store::{Changes, Pruned};

use crate::database::Database;
use crate::log::{PARTITIONS, REFUSED_BANNER, Topic, View, ViewedLog};
use crate::oracle::{self, Rows};
use crate::process::{Process, Scene};
use crate::versions::{KEEP_MINUTES, VERSIONS, Version};

const STEPS: usize = 25;
const PROCESSES: usize = 3;
pub const REBUILD: Action = Action::Rebuild { from_bucket: i64::MIN, is_dry_run: false };

pub struct World {
    pub random: Rng,
    instant: Instant,
    pub topic: Topic,
    pub database: Database,
    processes: Vec<Process>,
    /// Crashed, with a flush that may yet arrive.
    dead: Vec<Process>,
    /// By rollup and partition, the highest offset that any copy of the database was seen to hold.
    ever_stored: BTreeMap<(usize, usize), i64>,
}

impl World {
    pub async fn run(seed: u64) {
        let mut world = Self {
            random: Rng::with_seed(seed),
            instant: Instant::now(),
            topic: Topic::new(),
            database: Database::new().await,
            processes: Vec::new(),
            dead: Vec::new(),
            ever_stored: BTreeMap::new(),
        };
        world.set_up().await;
        let deploy_from = world.random.usize(..STEPS);
        for step in 0..STEPS {
            for _ in 0..world.random.u8(..50) {
                world.topic.publish(&mut world.random);
            }
            world.work().await;
            world.mishap(&VERSIONS[usize::from(step >= deploy_from)]).await;
        }
        world.settle().await;
        world.check().await;
    }

    pub fn now(&self) -> Now {
        Now { instant: self.instant, unix_us: self.topic.now_ms * 1000 }
    }

    async fn set_up(&mut self) {
        let (now, store, shapes) = (self.now(), &self.database.store, &VERSIONS[0].shapes);
        store.deploy(shapes, Changes::Deploy { group: "simulated" }, now.unix_us).await.unwrap();
        let topics = Vec::from_iter(shapes[0].rollup.topics.iter().map(|it| self.topic.whole(it)));
        store.begin_topics(&shapes[0], &topics, now.unix_us).await.unwrap();
        let refuse = format!(
            "CREATE TABLE banners (banner CHECK (banner <> {REFUSED_BANNER}));
             CREATE TRIGGER refuses BEFORE INSERT ON per_minute WHEN NEW.banner = {REFUSED_BANNER}
             BEGIN INSERT INTO banners VALUES (NEW.banner); END"
        );
        self.database.execute(&refuse).await;
        self.processes
            .resize_with(PROCESSES, || Process::new(&VERSIONS[0], true, &mut self.random, now));
    }

    /// Tells whether the process had anything to do.
    async fn run_process(&mut self, at: usize, is_calm: bool, locked: Option<usize>) -> bool {
        let now = self.now();
        let Self { random, topic, database, .. } = self;
        let mut scene = Scene { random, topic, store: &database.store, now, is_calm, locked };
        let was_busy = self.processes[at].run(&mut scene).await;
        // What a worker takes for stored is what it tells Kafka, and what a run ends on.
        for (place, status) in self.processes[at].board.clone() {
            if status.stored_offset > self.ever_stored.get(&place).copied() {
                self.note_stored().await;
                assert!(
                    status.stored_offset <= self.ever_stored.get(&place).copied(),
                    "{status:?}"
                );
            }
        }
        was_busy
    }

    async fn note_stored(&mut self) {
        for (rollup, shape) in VERSIONS[1].shapes.iter().enumerate() {
            for (partition, offset) in (0..).zip(self.stored_offsets(shape.name()).await) {
                let highest = self.ever_stored.entry((rollup, partition)).or_default();
                *highest = offset.max(*highest);
            }
        }
    }

    /// A process that is not chosen for long is as good as frozen.
    pub async fn work(&mut self) {
        let at = self.random.usize(..PROCESSES).min(self.random.usize(..PROCESSES));
        for _ in 0..self.random.u8(..8) {
            self.instant += Duration::from_millis(self.random.u64(..1000));
            self.run_process(at, false, None).await;
        }
        let now = self.now();
        self.processes[at].take_unowned(&mut self.random, now);
    }

    async fn mishap(&mut self, version: &'static Version) {
        let (at, now) = (self.random.usize(..PROCESSES), self.now());
        match self.random.u8(..26) {
            kind @ 0..5 => {
                if kind == 0 {
                    self.shut_down(at).await;
                }
                let started = Process::new(version, true, &mut self.random, now);
                self.dead.push(std::mem::replace(&mut self.processes[at], started));
            }
            5..8 => {
                let Self { random, topic, database, .. } = self;
                let mut scene = Scene {
                    random,
                    topic,
                    store: &database.store,
                    now,
                    is_calm: true,
                    locked: None,
                };
                if let Some(mut dead) = self.dead.pop() {
                    dead.turn_writer(0, &mut scene).await;
                }
            }
            8 | 9 => self.database.back_up().await,
            10 | 11 => {
                self.note_stored().await;
                self.database.restore().await;
            }
            12 | 13 => self.prune().await,
            14 => assert_eq!(self.recount(Action::Verify).await, 0, "verify found a difference"),
            15 | 16 => self.retry().await,
            17 => self.edit_rows().await,
            18 => match self.random.u8(..5) {
                0 => self.add_history_by_hand().await,
                1 | 2 => self.damage_progress().await,
                _ => self.empty_buckets().await,
            },
            19 if self.random.bool() => self.cut_log_under_a_rebuild().await,
            20 if self.random.u8(..3) == 0 => self.topic.publish_burst(&mut self.random),
            21..24 => self.processes[at].revoke_one(&mut self.random, now),
            _ => {}
        }
    }

    /// The clock stands still, so a worker can end only by flushing all that it holds.
    async fn shut_down(&mut self, at: usize) {
        self.processes[at].workers.iter_mut().for_each(|it| it.worker.stop(self.instant));
        self.run_until_idle(at, None).await;
        assert!(
            self.processes[at]
                .workers
                .iter()
                .all(|it| !it.worker.is_leaving() && it.owned.is_empty())
        );
    }

    async fn run_until_idle(&mut self, at: usize, locked: Option<usize>) {
        for _ in 0..2000 {
            if !self.run_process(at, true, locked).await {
                return;
            }
        }
        panic!("the process never comes to rest");
    }

    /// The rollups as the database has them now, with their configuration.
    pub async fn stored(&self) -> (&'static Version, Vec<Arc<Shape>>) {
        let (mut snapshot, mut found) =
            (self.database.store.snapshot().await.unwrap(), (&VERSIONS[0], Vec::new()));
        for version in VERSIONS.iter() {
            for shape in &version.shapes {
                if snapshot.registration(shape).await.is_ok() {
                    found.0 = version;
                    found.1.push(shape.clone());
                }
            }
        }
        snapshot.end().await.map(|()| found).unwrap()
    }

    async fn prune(&self) {
        let (shape, now_us) = (&self.stored().await.1[0], self.now().unix_us);
        while self.database.store.prune(shape, Duration::MAX, now_us).await.unwrap() == Pruned::Some
        {
        }
    }

    pub async fn stored_offsets(&mut self, rollup: &str) -> Vec<i64> {
        let from = format!("tallyfold_progress WHERE \"rollup\" = '{rollup}'");
        let rows = self.database.rows(&["topic || \"partition\"", "next_offset"], &from).await;
        rows.values().map(|row| row[0].parse().unwrap()).collect()
    }

    /// Gives the number of rows that differed. Flushes that are in flight land in the middle of it.
    pub async fn recount(&mut self, action: Action) -> u64 {
        let findings = self.recount_beside(true, action, View::Whole).await.unwrap();
        for found in &findings {
            let left = [
                &found.unverifiable_buckets,
                &found.edited_buckets,
                &found.unknown_buckets,
                &found.wrong_books,
            ];
            assert!(left.iter().all(|it| it.is_empty()) && found.imbalance.is_none(), "{found:?}");
        }
        findings.iter().map(Findings::rows_different).sum()
    }

    /// Nothing else writes meanwhile.
    pub async fn try_recount(&mut self, action: Action, view: View) -> Result<Vec<Findings>> {
        self.recount_beside(false, action, view).await
    }

    async fn recount_beside(
        &mut self,
        has_flushes: bool,
        action: Action,
        view: View,
    ) -> Result<Vec<Findings>> {
        let ((version, shapes), now_us) = (self.stored().await, self.now().unix_us);
        let Self { topic, database: Database { store, .. }, processes, random, .. } = self;
        let writers =
            processes.iter_mut().flat_map(|it| it.version.shapes.iter().zip(&mut it.writers));
        let meanwhile = writers.filter(|_| has_flushes).filter_map(|(shape, task)| {
            match task.writer.request()? {
                Request::Flush { batches, .. } => Some((shape.clone(), batches)),
                _ => None,
            }
        });
        let mut log = ViewedLog {
            topic,
            view,
            folders: version.folders(),
            store,
            meanwhile: meanwhile.collect(),
        };
        // Mostly it has to keep rows, verdicts or repeat memories on disk.
        let mut limits = FlushSettings {
            max_memory_bytes: 1 << random.u8(10..17),
            max_repeat_memory_bytes: 16_000,
            ..version.plan.flush
        };
        loop {
            match recount::recount(
                store,
                &shapes,
                &mut log,
                &Options { action, now_us, limits },
                |_, _| {},
            )
            .await
            {
                Err(error) if error.to_string().contains("over its budget") => {
                    limits.max_repeat_memory_bytes *= 2
                }
                outcome => return outcome,
            }
        }
    }

    async fn retry(&self) {
        let ((version, shapes), store) = (self.stored().await, &self.database.store);
        let mut log = ViewedLog {
            topic: &self.topic,
            view: View::Whole,
            folders: version.folders(),
            store,
            meanwhile: Vec::new(),
        };
        let (limits, bar) = ((usize::MAX, self.now().unix_us), ProgressBar::hidden());
        recount::retry_rejects(store, &shapes[0], &mut log, limits, &bar).await.unwrap();
    }

    /// One process with the new configuration is left, and it may hold anything. At first one
    /// table is locked, which must not keep the other from catching up.
    async fn settle(&mut self) {
        self.processes.retain(|it| std::ptr::eq(it.version, &VERSIONS[1]) && !it.is_starved);
        let now = self.now();
        self.processes.push(Process::new(&VERSIONS[1], false, &mut self.random, now));
        self.processes.truncate(1);
        for (locked, rollups) in [(Some(0), 1..2), (None, 0..2)] {
            let mut calm_rounds = 0;
            for round in 0.. {
                assert!(round < 12, "{rollups:?} never caught up: {:?}", self.processes[0].board);
                self.instant += Duration::from_secs(5);
                let now = self.now();
                self.processes[0].take_unowned(&mut self.random, now);
                self.run_until_idle(0, locked).await;
                let has_stored_all =
                    rollups.clone().all(|it| self.processes[0].has_stored_all(it, &self.topic));
                calm_rounds = if has_stored_all { calm_rounds + 1 } else { 0 };
                if calm_rounds == 2 {
                    break;
                }
            }
        }
    }

    async fn check(&mut self) {
        self.retry().await;
        self.prune().await;
        let expected = oracle::tables(&self.topic, self.topic.now_ms / 60_000 - KEEP_MINUTES);
        let [per_minute, per_banner] = self.tables().await;
        assert_eq!(per_banner, expected[1]);
        let mut with_nulls = expected[0].clone();
        for (key, row) in &mut with_nulls {
            // The added measure is right, or null in a row that began before it.
            if per_minute.get(key).is_some_and(|stored| stored[3] == "null") {
                row[3] = "null".into();
            }
        }
        assert_eq!(per_minute, with_nulls);
        assert_eq!(self.recount(Action::Verify).await, 0, "verify found a difference");
        if with_nulls != expected[0] {
            self.recount(REBUILD).await;
            assert_eq!(self.tables().await, expected);
        }
    }

    /// Reads both tables, and checks that their books account for every record and doubt nothing.
    async fn tables(&mut self) -> [Rows; 2] {
        let columns = ["\"rollup\" || topic || \"partition\"", "events_read", "events_rejected"];
        let progress = self.database.rows(&columns, "tallyfold_progress").await;
        for (name, at) in ["per_minute", "per_banner"]
            .into_iter()
            .flat_map(|it| (0..PARTITIONS.len()).map(move |at| (it, at)))
        {
            let (log, (topic, number)) = (&self.topic.partitions[at], PARTITIONS[at]);
            let (row, garbage) = (&progress[&format!("{name}{topic}{number}")], log.garbage);
            // One whose bucket has expired never reaches the table.
            let refused =
                log.clicks.iter().filter(|it| it.banner == REFUSED_BANNER && name == "per_minute");
            assert_eq!(row[0], (log.clicks.len() + garbage + log.tombstones).to_string());
            assert!((garbage..=garbage + refused.count()).contains(&row[1].parse().unwrap()));
        }
        assert_eq!(
            self.database.rows(&["bucket"], "tallyfold_buckets WHERE partial").await,
            Rows::new()
        );
        let per_minute = self.database.minutes(&["clicks", "valid", "total", "largest"]).await;
        [per_minute, self.database.rows(&["banner", "total", "last", "users"], "per_banner").await]
    }
}
