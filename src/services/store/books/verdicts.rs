//! What became of each reject in the present log. Recounts obey it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::rejects::{TABLE, parse_status};
use crate::core::fold::Verdict;
use crate::services::store::Result;
use crate::services::store::sql::SqlType::{Int, Name, Number};
use crate::services::store::sql::{Datum, Fields, P, Transaction};

/// By partition and verdict: how many there are, and the sum of their offsets. A verdict changes
/// only once, so equal sums show that none has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VerdictSums(BTreeMap<(i32, Verdict), (i64, i128)>);

impl VerdictSums {
    pub fn add(&mut self, partition: i32, offset: i64, verdict: Verdict) {
        let (count, offsets) = self.0.entry((partition, verdict)).or_default();
        (*count, *offsets) = (*count + 1, *offsets + i128::from(offset));
    }

    pub fn has_any(&self, partition: i32) -> bool {
        let mut from_here = self.0.range((partition, Verdict::Rejected)..);
        from_here.next().is_some_and(|((found, _), _)| *found == partition)
    }

    pub fn still_rejected(&self) -> i64 {
        let rejected = self.0.iter().filter(|((_, verdict), _)| *verdict == Verdict::Rejected);
        rejected.map(|(_, (count, _))| count).sum()
    }
}

/// Of the offsets that the progress rows cover.
pub async fn sums(tx: &mut Transaction, rollup: &str) -> Result<VerdictSums> {
    let columns = [
        ("r.\"partition\"", Int),
        ("status", Name),
        ("COUNT(*)", Int),
        ("SUM(\"offset\")", Number { scale: 0 }),
    ];
    let rest = format!(
        "FROM {} r JOIN {} p ON p.\"rollup\" = r.\"rollup\" AND p.\"partition\" = r.\"partition\" \
         WHERE r.\"rollup\" = {P} AND NOT superseded AND \"offset\" >= start_offset \
         AND \"offset\" < next_offset GROUP BY 1, 2",
        tx.name(&TABLE),
        tx.name(&super::progress::TABLE),
    );
    let parse = |mut row: Fields| {
        Ok(((row.int()? as i32, parse_status(&row.text()?)?), (row.int()?, row.wide_int()?)))
    };
    let rows = tx.fetch(&columns, &rest, &[Datum::text(rollup)]).await?;
    rows.into_iter().map(Fields::new).map(parse).collect::<Result<_>>().map(VerdictSums)
}

pub async fn page(
    tx: &mut Transaction,
    rollup: &str,
    partition: i32,
    Range { start, end }: Range<i64>,
    most: usize,
) -> Result<BTreeMap<i64, Verdict>> {
    let rest = format!(
        "FROM {} WHERE \"rollup\" = {P} AND {} AND NOT superseded \
         AND \"offset\" >= {start} AND \"offset\" < {end} ORDER BY \"offset\" LIMIT {most}",
        tx.name(&TABLE),
        super::among(tx, [partition]),
    );
    let mut verdicts = BTreeMap::new();
    let keep = |mut row: Fields| Ok(_ = verdicts.insert(row.int()?, parse_status(&row.text()?)?));
    tx.for_each(&[("\"offset\"", Int), ("status", Name)], &rest, &[Datum::text(rollup)], keep)
        .await?;
    Ok(verdicts)
}
