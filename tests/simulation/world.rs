//! One seed's run: random steps, then calm, then the comparison.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use indicatif::ProgressBar;
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use tallyfold::config::{DatabaseSettings, Secret};
use tallyfold::error::Result;
use tallyfold::fold::Batch;
use tallyfold::pipeline::Outcome;
use tallyfold::recount::{self, Action, Findings};
use tallyfold::rollup::Shape;
use tallyfold::store::books::{buckets, progress, rollups};
use tallyfold::store::sql::{Datum, Mode};
use tallyfold::store::{Layout, Pruned, Store};
use tempfile::TempDir;

use crate::log::{PARTITIONS, Replay, Topic, View};
use crate::oracle::{self, Rows};
use crate::owner::{KEEP_MINUTES, Owner, VERSIONS, Version};

const STEPS: usize = 25;
const OWNERS: usize = 3;
pub const REBUILD: Action = Action::Rebuild { from_bucket: i64::MIN, is_dry_run: false };

pub struct World {
    pub random: Rng,
    now: Instant,
    pub topic: Topic,
    pub store: Store,
    folder: TempDir,
    /// Database files are numbered: this is the one in use, and the next holds a backup, if any.
    file: u32,
    owners: Vec<Owner>,
    /// Crashed, with a flush that may yet arrive.
    dead: Vec<Owner>,
}

fn open(folder: &TempDir, file: u32) -> Store {
    let url = Secret::new(format!("sqlite://{}/{file}", folder.path().display()));
    let timeout = Duration::from_secs(60);
    Store::open(&DatabaseSettings { url, schema: None, manage_tables: true, timeout }).unwrap()
}

impl World {
    pub fn new(seed: u64) -> Self {
        let (now, folder) = (Instant::now(), tempfile::tempdir().unwrap());
        Self {
            random: Rng::with_seed(seed),
            now,
            topic: Topic::new(),
            store: open(&folder, 0),
            folder,
            file: 0,
            owners: (0..OWNERS).map(|_| Owner::new(&VERSIONS[0], now)).collect(),
            dead: Vec::new(),
        }
    }

    pub async fn run(mut self) {
        self.owners[0].load(&self.store, &self.topic, self.now).await;
        let deploy_from = self.random.usize(..STEPS);
        for step in 0..STEPS {
            self.now += Duration::from_millis(self.random.u64(..1500));
            for _ in 0..self.random.u8(..50) {
                self.topic.publish(&mut self.random);
            }
            self.work().await;
            self.mishap(step >= deploy_from).await;
        }
        self.settle().await;
        self.check().await;
    }

    /// An owner that is not chosen for long is as good as frozen.
    pub async fn work(&mut self) {
        let Self { random, store, topic, now, .. } = self;
        let owner = &mut self.owners[random.usize(..OWNERS).min(random.usize(..OWNERS))];
        owner.load(store, topic, *now).await;
        for partition in 0..PARTITIONS {
            owner.read(topic, partition, random.usize(..160));
        }
        owner.seal(*now);
        for rollup in 0..owner.in_flight.len() {
            match random.u8(..12) {
                0..3 => {}
                3 => owner.flush(rollup, store, topic, false, *now).await,
                4 => owner.reply(rollup, std::iter::repeat(Outcome::TooLarge), *now),
                _ => owner.flush(rollup, store, topic, true, *now).await,
            }
        }
    }

    async fn mishap(&mut self, is_deploying: bool) {
        match self.random.u8(..24) {
            0..5 => {
                let owner = Owner::new(&VERSIONS[usize::from(is_deploying)], self.now);
                self.dead
                    .push(std::mem::replace(&mut self.owners[self.random.usize(..OWNERS)], owner));
            }
            5..8 => {
                if let Some(mut dead) = self.dead.pop() {
                    dead.flush(0, &self.store, &self.topic, false, self.now).await;
                }
            }
            8 | 9 => self.back_up().await,
            10 | 11 if self.folder.path().join((self.file + 1).to_string()).exists() => {
                self.file += 1;
                self.store = open(&self.folder, self.file);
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
            _ => {}
        }
    }

    /// The rollups as the database has them now, with their configuration.
    pub async fn stored(&self) -> (&'static Version, Vec<Arc<Shape>>) {
        let mut tx = self.store.begin(Mode::Snapshot).await.unwrap();
        let mut found = (&VERSIONS[0], Vec::new());
        for version in VERSIONS.iter() {
            for shape in &version.shapes {
                if rollups::matching(rollups::read(&mut tx, shape.name()).await.unwrap(), shape)
                    .is_ok()
                {
                    found.0 = version;
                    found.1.push(shape.clone());
                }
            }
        }
        tx.commit().await.unwrap();
        found
    }

    async fn back_up(&self) {
        let path = |file: u32| self.folder.path().join(file.to_string());
        let _ = std::fs::remove_file(path(self.file + 1));
        let mut source =
            SqliteConnectOptions::new().filename(path(self.file)).connect().await.unwrap();
        let copy = sqlx::query("VACUUM INTO ?").bind(path(self.file + 1).display().to_string());
        copy.execute(&mut source).await.unwrap();
    }

    async fn prune(&self) {
        let shape = &self.stored().await.1[0];
        while self.store.prune(shape, Duration::MAX, self.topic.now_ms * 1000).await.unwrap()
            == Pruned::Some
        {}
    }

    pub async fn stored_offsets(&self) -> Vec<i64> {
        let mut tx = self.store.begin(Mode::Snapshot).await.unwrap();
        let rows = progress::read(&mut tx, "per_minute", None).await.unwrap();
        tx.commit().await.unwrap();
        rows.iter().map(|row| row.next_offset).collect()
    }

    /// Gives the number of rows that differed. Flushes that are in flight land in the middle of it.
    pub async fn recount(&self, action: Action) -> u64 {
        let in_flight =
            self.owners.iter().flat_map(|owner| owner.version.shapes.iter().zip(&owner.in_flight));
        let meanwhile = in_flight.filter(|(_, batches)| !batches.is_empty());
        let meanwhile = meanwhile.map(|(shape, batches)| (shape.clone(), &batches[..])).collect();
        let findings = self.recount_beside(meanwhile, action, View::Whole).await.unwrap();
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
    pub async fn try_recount(&self, action: Action, view: View) -> Result<Vec<Findings>> {
        self.recount_beside(Vec::new(), action, view).await
    }

    async fn recount_beside(
        &self,
        meanwhile: Vec<(Arc<Shape>, &[Batch])>,
        action: Action,
        view: View,
    ) -> Result<Vec<Findings>> {
        let ((version, shapes), Self { topic, store, .. }) = (self.stored().await, self);
        let mut log = Replay { topic, view, folder: version.folder(), store, meanwhile };
        recount::recount(store, &shapes, &mut log, action, topic.now_ms * 1000, |_, _| {}).await
    }

    async fn retry(&self) {
        let (version, shapes) = self.stored().await;
        let mut log = Replay {
            topic: &self.topic,
            view: View::Whole,
            folder: version.folder(),
            store: &self.store,
            meanwhile: Vec::new(),
        };
        let (now_us, bar) = (self.topic.now_ms * 1000, ProgressBar::hidden());
        recount::retry_rejects(&self.store, &shapes[0], &mut log, now_us, &bar).await.unwrap();
    }

    /// One owner with the new configuration is left, and it may hold anything.
    async fn settle(&mut self) {
        let kept = self.owners.drain(..).find(|owner| std::ptr::eq(owner.version, &VERSIONS[1]));
        let mut owner = kept.unwrap_or_else(|| Owner::new(&VERSIONS[1], self.now));
        let mut calm_rounds = 0;
        for _ in 0..10 {
            self.now += Duration::from_secs(5);
            owner.load(&self.store, &self.topic, self.now).await;
            (0..PARTITIONS).for_each(|partition| owner.read(&self.topic, partition, usize::MAX));
            owner.seal(self.now);
            for rollup in 0..owner.in_flight.len() {
                owner.flush(rollup, &self.store, &self.topic, true, self.now).await;
            }
            calm_rounds = if owner.has_stored_all(&self.topic) { calm_rounds + 1 } else { 0 };
            if calm_rounds == 2 {
                return;
            }
        }
        panic!("the last owner never caught up");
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
    async fn tables(&self) -> [Rows; 2] {
        let (shapes, mut tx) =
            (&VERSIONS[1].shapes, self.store.begin(Mode::Snapshot).await.unwrap());
        for name in shapes.iter().map(|shape| shape.name()) {
            let rows = progress::read(&mut tx, name, None).await.unwrap();
            for (row, log) in rows.iter().zip(&self.topic.partitions) {
                let records = log.records.iter().zip(&log.clicks);
                let garbage =
                    records.filter(|(record, click)| record.payload.is_some() && click.is_none());
                assert_eq!(
                    (row.tally.read(), row.tally.rejected),
                    (log.records.len() as i64, garbage.count() as i64)
                );
            }
            assert_eq!(buckets::read(&mut tx, name, "AND partial", &[]).await.unwrap(), [].into());
        }
        tx.commit().await.unwrap();
        [self.rows(&shapes[0]).await, self.rows(&shapes[1]).await]
    }

    pub async fn rows(&self, shape: &Arc<Shape>) -> Rows {
        let mut tx = self.store.begin(Mode::Snapshot).await.unwrap();
        let registration = rollups::read(&mut tx, shape.name()).await.unwrap().unwrap();
        let (table, mut rows) = (Layout::new(shape, &registration).table, Rows::new());
        for row in tx.select(&table, "", &[]).await.unwrap() {
            let shown = row.iter().zip(&table.columns).filter(|(_, it)| !it.name.starts_with('_'));
            let mut key: Vec<_> = shown.map(|(datum, _)| show(datum)).collect();
            let measures = key.split_off(table.key_len);
            rows.insert(key.join(" "), measures);
        }
        tx.commit().await.map(|()| rows).unwrap()
    }
}

fn show(datum: &Datum<'_>) -> String {
    match datum {
        Datum::Null => "null".into(),
        Datum::Int(number) => number.to_string(),
        Datum::Number(digits) => digits.clone(),
        Datum::Time(micros) => (micros / 60_000_000).to_string(),
        other => panic!("no column holds {other:?}"),
    }
}
