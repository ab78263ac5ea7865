//! A rollup's rejects, grouped by cause.

use std::collections::BTreeMap;

use super::rejects::{self, TABLE};
use crate::services::store::Result;
use crate::services::store::sql::SqlType::{Int, Text, Time};
use crate::services::store::sql::{Datum, Fields, P, Transaction};

#[derive(Default)]
pub struct RejectCause {
    /// What the causes have in common: their part before the colon.
    pub cause: String,
    pub events: i64,
    /// How many of them still have their bytes.
    pub kept: i64,
    pub last_rejected_at: i64,
    pub latest: RejectExample,
}

#[derive(Default, serde::Serialize)]
pub struct RejectExample {
    pub topic: String,
    pub partition: i64,
    pub offset: i64,
    /// If its record has several events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub element: Option<i64>,
    pub cause: String,
}

/// The commonest first.
pub async fn read(
    tx: &mut Transaction,
    rollup: &str,
    with_settled: bool,
) -> Result<Vec<RejectCause>> {
    let topic = super::selected(tx, "topic_number");
    let columns = [
        (tx.dialect().before_colon(), Text),
        ("MAX(rejected_at)", Time),
        (&*topic, Int),
        ("\"partition\"", Int),
        ("generation", Int),
        ("MAX(\"offset\")", Int),
        ("COUNT(*)", Int),
        ("COUNT(kept_since)", Int),
    ];
    let status = if with_settled { "" } else { "AND status = 'rejected'" };
    let rest =
        format!("FROM {} WHERE \"rollup\" = {P} {status} GROUP BY 1, 3, 4, 5", tx.name(&TABLE));
    // For each cause: the time and key of its latest, and its counts.
    let mut groups = BTreeMap::<_, ([i64; 5], i64, i64)>::new();
    let add = |mut row: Fields| {
        let (latest, events, kept) = groups.entry(row.text()?).or_default();
        let (at, (topic, partition)) = (row.int()?, super::parse_key(&mut row)?);
        *latest = [at, topic.into(), partition.into(), row.int()?, row.int()?].max(*latest);
        (*events, *kept) = (*events + row.int()?, *kept + row.int()?);
        Ok(())
    };
    tx.for_each(&columns, &rest, &[Datum::text(rollup)], add).await?;
    let mut causes = Vec::new();
    for (cause, ([last_rejected_at, topic, partition, generation, offset], events, kept)) in groups
    {
        let rest = format!(
            "FROM {} WHERE \"rollup\" = {P} AND {} AND generation = {generation} AND \"offset\" = {offset} \
             {status} AND {} = {P} LIMIT 1",
            tx.name(&TABLE),
            super::among(tx, [(topic as u16, partition as i32)]),
            tx.dialect().before_colon(),
        );
        let columns = [("topic", Text), (rejects::element(tx), Int), ("cause", Text)];
        let mut row =
            tx.fetch_one(&columns, &rest, &[Datum::text(rollup), Datum::text(&cause)]).await?;
        let (topic, element) = (row.text()?, row.maybe_int()?);
        let latest = RejectExample { topic, partition, offset, element, cause: row.text()? };
        causes.push(RejectCause { cause, events, kept, last_rejected_at, latest });
    }
    causes.sort_by_key(|cause| -cause.events);
    Ok(causes)
}
