//! One seed's run: random steps, then calm, then the comparison.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use indicatif::ProgressBar;
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use tallyfold::config::{DatabaseSettings, Secret};
use tallyfold::pipeline::Outcome;
use tallyfold::recount::{self, Action};
use tallyfold::rollup::Shape;
use tallyfold::store::books::{progress, rollups};
use tallyfold::store::sql::{Datum, Mode};
use tallyfold::store::{Layout, Store};
use tempfile::TempDir;

use crate::log::{PARTITIONS, Replay, Topic};
use crate::oracle::{self, Rows};
use crate::owner::{KEEP_MINUTES, Owner, VERSIONS, Version};

const STEPS: usize = 25;
const OWNERS: usize = 3;
const REBUILD: Action = Action::Rebuild { from_bucket: i64::MIN };

pub struct World {
    random: Rng,
    now: Instant,
    topic: Topic,
    store: Store,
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
    async fn work(&mut self) {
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
            15 => {
                self.vandalize().await;
                self.recount(REBUILD).await;
            }
            16 | 17 => self.retry().await,
            _ => {}
        }
    }

    /// The rollups as the database has them now, with their configuration.
    async fn stored(&self) -> (&'static Version, Vec<Arc<Shape>>) {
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
        while self.store.prune(shape, Duration::MAX, self.topic.now_ms * 1000).await.unwrap() {}
    }

    async fn vandalize(&mut self) {
        let statement = self.random.choice([
            "UPDATE per_minute SET clicks = clicks + 1 WHERE banner = 1",
            "DELETE FROM per_minute WHERE banner = 0",
            "INSERT INTO per_minute (bucket, banner, clicks) VALUES ('2030-01-01 00:00:00.000000', 9, 1)",
        ]);
        let mut tx = self.store.begin(Mode::Write).await.unwrap();
        tx.script(statement.unwrap()).await.unwrap();
        tx.commit().await.unwrap();
    }

    /// Gives the number of rows that differed. Flushes that are in flight land in the middle of it.
    async fn recount(&self, action: Action) -> u64 {
        let (version, shapes) = self.stored().await;
        let in_flight =
            self.owners.iter().flat_map(|owner| owner.version.shapes.iter().zip(&owner.in_flight));
        let meanwhile = in_flight.filter(|(_, batches)| !batches.is_empty());
        let meanwhile = meanwhile.map(|(shape, batches)| (shape.clone(), &batches[..])).collect();
        let mut log =
            Replay { topic: &self.topic, folder: version.folder(), store: &self.store, meanwhile };
        let now_us = self.topic.now_ms * 1000;
        let findings = recount::recount(&self.store, &shapes, &mut log, action, now_us, |_, _| {})
            .await
            .unwrap();
        assert!(findings.iter().all(|found| found.unverifiable_buckets.is_empty()), "{findings:?}");
        findings.iter().map(|found| found.rows_different).sum()
    }

    async fn retry(&self) {
        let (version, shapes) = self.stored().await;
        let mut log = Replay {
            topic: &self.topic,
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

    /// Reads both tables, and checks that their progress accounts for every record.
    async fn tables(&self) -> [Rows; 2] {
        let mut tx = self.store.begin(Mode::Snapshot).await.unwrap();
        let mut tables = [Rows::new(), Rows::new()];
        for (shape, rows) in VERSIONS[1].shapes.iter().zip(&mut tables) {
            for (row, log) in progress::read(&mut tx, shape.name(), None)
                .await
                .unwrap()
                .iter()
                .zip(&self.topic.partitions)
            {
                let garbage = log
                    .records
                    .iter()
                    .zip(&log.clicks)
                    .filter(|(record, click)| record.payload.is_some() && click.is_none());
                assert_eq!(
                    (row.tally.read(), row.tally.rejected),
                    (log.records.len() as i64, garbage.count() as i64)
                );
            }
            let table =
                Layout::new(shape, &rollups::read(&mut tx, shape.name()).await.unwrap().unwrap())
                    .table;
            for row in tx.select(&table, "", &[]).await.unwrap() {
                let shown = row
                    .iter()
                    .zip(&table.columns)
                    .filter(|(_, column)| !column.name.starts_with('_'));
                let mut key: Vec<_> = shown.map(|(datum, _)| show(datum)).collect();
                let measures = key.split_off(table.key_len);
                rows.insert(key.join(" "), measures);
            }
        }
        tx.commit().await.unwrap();
        tables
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
