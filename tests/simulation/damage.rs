//! What people and brokers do to tables, books and logs. No command may then cost a right row.

use tallyfold::commands::recount::{Action, Findings};
use tallyfold::error::Error;
use tallyfold::services::store::{self, Changes};

use crate::log::{PARTITIONS, View};
use crate::oracle::Rows;
use crate::versions::REDEFINED;
use crate::world::{REBUILD, World};

impl World {
    /// Without the measure that a rebuild may fill.
    async fn minutes(&mut self) -> Rows {
        self.database.minutes(&["clicks", "valid", "total"]).await
    }

    fn offset_in_each_partition(&mut self) -> Vec<i64> {
        (0..PARTITIONS.len()).map(|at| self.random.i64(0..=self.topic.bounds(at).end)).collect()
    }

    fn trimmed_log(&mut self) -> View {
        View::From(self.offset_in_each_partition())
    }

    pub async fn edit_rows(&mut self) {
        let (right, log) = (self.minutes().await, self.trimmed_log());
        let edit = self.random.choice([
            "UPDATE per_minute SET clicks = clicks + 1 WHERE banner = 1",
            "UPDATE per_minute SET banner = banner + 10 WHERE banner = 2",
            "DELETE FROM per_minute WHERE banner = 0",
        ]);
        self.database.execute(edit.unwrap()).await;
        let edited = self.minutes().await;
        let found = &self.try_recount(Action::Verify, log.clone()).await.unwrap()[0];
        let is_found = found.rows_different() > 0 || !found.edited_buckets.is_empty();
        assert_eq!(is_found, edited != right, "{found:?}");

        self.try_recount(REBUILD, log).await.unwrap();
        let rebuilt = self.minutes().await;
        for key in right.keys().chain(rebuilt.keys()) {
            assert!([right.get(key), edited.get(key)].contains(&rebuilt.get(key)), "{key}");
        }
        self.recount(REBUILD).await;
    }

    pub async fn add_history_by_hand(&mut self) {
        let bucket = "'2030-01-01 00:00:00.000000'";
        self.database
            .execute(&format!(
                "INSERT INTO per_minute (bucket, banner, clicks) VALUES ({bucket}, 9, 1)"
            ))
            .await;
        let found = self.try_recount(REBUILD, View::Whole).await.unwrap();
        assert_eq!(found[0].unknown_buckets.len(), 1);
        assert_eq!(
            self.database.execute(&format!("DELETE FROM per_minute WHERE bucket = {bucket}")).await,
            1
        );
    }

    pub async fn damage_progress(&mut self) {
        let (right, log) = (self.minutes().await, self.trimmed_log());
        let damage = self.random.choice([
            "DELETE FROM tallyfold_progress",
            "DELETE FROM tallyfold_progress WHERE \"partition\" = 1",
            "UPDATE tallyfold_progress SET next_offset = NULL",
            "UPDATE tallyfold_progress SET next_offset = 0",
            "UPDATE tallyfold_progress SET events_counted = 0",
        ]);
        self.database.execute("CREATE TABLE sound AS SELECT * FROM tallyfold_progress").await;
        self.database.execute(damage.unwrap()).await;
        if !right.is_empty() {
            let (shape, now_us) = (&self.stored().await.1[0], self.topic.now_ms * 1000);
            let deploy = Changes::Deploy { group: "simulated" };
            assert!(
                self.database.store.prepare(&REDEFINED.shapes[0], deploy, now_us).await.is_err()
            );
            assert!(self.database.store.checkpoints(shape, &mut []).await.is_err());
            assert_damaged(self.try_recount(REBUILD, log).await);
        }
        assert_eq!(self.minutes().await, right);
        self.database.execute("DELETE FROM tallyfold_progress").await;
        self.database.execute("INSERT INTO tallyfold_progress SELECT * FROM sound").await;
        self.database.execute("DROP TABLE sound").await;
    }

    /// The service goes on, and begins new books that fit the part of the log that is left.
    pub async fn empty_buckets(&mut self) {
        let log = View::From(self.stored_offsets("per_minute").await);
        let was_damaged = self
            .database
            .execute("DELETE FROM tallyfold_buckets WHERE \"rollup\" = 'per_minute' AND events > 0")
            .await
            > 0;
        self.work().await;
        let right = self.minutes().await;
        let outcome = self.try_recount(REBUILD, log).await;
        if was_damaged {
            assert_damaged(outcome);
        }
        assert_eq!(self.minutes().await, right);
        self.try_recount(REBUILD, View::Whole).await.unwrap();
        assert_eq!(self.minutes().await, right);
        assert_eq!(self.recount(Action::Verify).await, 0);
    }

    pub async fn cut_log_under_a_rebuild(&mut self) {
        let (right, cuts) = (self.minutes().await, self.offset_in_each_partition());
        let stored = self.stored_offsets("per_minute").await;
        let loses_counted = (0..).zip(&cuts).zip(stored).any(|((partition, cut), stored)| {
            self.topic.from(partition, *cut).first().is_some_and(|first| first.offset < stored)
        });
        let log = View::Cut { cuts, is_pending: self.random.bool() };
        match self.try_recount(REBUILD, log).await {
            Ok(_) => assert!(!loses_counted, "the truncation went unnoticed"),
            Err(error) => assert!(error.to_string().contains("truncated"), "{error}"),
        }
        assert_eq!(self.minutes().await, right);
    }
}

#[track_caller]
fn assert_damaged(outcome: Result<Vec<Findings>, Error>) {
    assert!(matches!(outcome, Err(Error::Store(store::Error::Damaged(_)))), "{outcome:?}");
}
