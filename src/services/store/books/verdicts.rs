//! What became of each reject in the present log. Recounts obey it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::rejects::{self, TABLE, parse_status};
use crate::core::fold::{EventId, Verdict};
use crate::core::progress::{PartitionId, PartitionKey};
use crate::services::store::Result;
use crate::services::store::sql::SqlType::{Int, Name, Number, Text};
use crate::services::store::sql::{Datum, Fields, P, Transaction};

/// By partition and verdict: how many there are, and the sum of their offsets. A verdict changes
/// only once, so equal sums show that none has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VerdictSums(BTreeMap<(PartitionId, Verdict), (i64, i128)>);

impl VerdictSums {
    pub fn add(&mut self, partition: &PartitionId, offset: i64, verdict: Verdict) {
        let (count, offsets) = self.0.entry((partition.clone(), verdict)).or_default();
        (*count, *offsets) = (*count + 1, *offsets + i128::from(offset));
    }

    pub fn has_any(&self, partition: &PartitionId) -> bool {
        let mut from_here = self.0.range((partition.clone(), Verdict::Rejected)..);
        from_here.next().is_some_and(|((found, _), _)| found == partition)
    }

    pub fn still_rejected(&self) -> i64 {
        let rejected = self.0.iter().filter(|((_, verdict), _)| *verdict == Verdict::Rejected);
        rejected.map(|(_, (count, _))| count).sum()
    }
}

/// Of the offsets that the progress rows cover.
pub async fn sums(tx: &mut Transaction, rollup: &str) -> Result<VerdictSums> {
    let columns = [
        ("p.topic", Text),
        ("r.\"partition\"", Int),
        ("status", Name),
        ("COUNT(*)", Int),
        ("SUM(\"offset\")", Number { scale: 0 }),
    ];
    let topic = if tx.reads_format_1 { "TRUE" } else { "p.topic_number = r.topic_number" };
    let rest = format!(
        "FROM {} r JOIN {} p ON p.\"rollup\" = r.\"rollup\" AND {topic} AND p.\"partition\" = r.\"partition\" \
         WHERE r.\"rollup\" = {P} AND NOT superseded AND \"offset\" >= start_offset \
         AND \"offset\" < next_offset GROUP BY 1, 2, 3",
        tx.name(&TABLE),
        tx.name(&super::progress::TABLE),
    );
    let parse = |mut row: Fields| {
        let partition = PartitionId { topic: row.text()?.into(), number: row.int()? as i32 };
        Ok(((partition, parse_status(&row.text()?)?), (row.int()?, row.wide_int()?)))
    };
    let rows = tx.fetch(&columns, &rest, &[Datum::text(rollup)]).await?;
    rows.into_iter().map(Fields::new).map(parse).collect::<Result<_>>().map(VerdictSums)
}

/// The first `most`, and the rest of the last one's record.
pub async fn page(
    tx: &mut Transaction,
    rollup: &str,
    partition: PartitionKey,
    Range { start, end }: Range<i64>,
    most: usize,
) -> Result<BTreeMap<EventId, Verdict>> {
    let all = format!(
        "FROM {} WHERE \"rollup\" = {P} AND {} AND NOT superseded",
        tx.name(&TABLE),
        super::among(tx, [partition]),
    );
    let mut verdicts = BTreeMap::new();
    let mut some =
        format!("\"offset\" >= {start} AND \"offset\" < {end} ORDER BY \"offset\" LIMIT {most}");
    for _ in 0..2 {
        let columns = [("\"offset\"", Int), (rejects::element(tx), Int), ("status", Name)];
        let keep = |mut row: Fields| {
            let id = (row.int()?, row.maybe_int()?.map(|element| element as u16));
            Ok(_ = verdicts.insert(id, parse_status(&row.text()?)?))
        };
        tx.for_each(&columns, &format!("{all} AND {some}"), &[Datum::text(rollup)], keep).await?;
        match verdicts.keys().next_back() {
            Some((last, Some(_))) if verdicts.len() == most => {
                some = format!("\"offset\" = {last}")
            }
            _ => break,
        }
    }
    Ok(verdicts)
}
