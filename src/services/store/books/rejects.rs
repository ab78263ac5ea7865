//! `tallyfold_rejects`: each event that a rollup could not count.

use std::sync::LazyLock;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use crate::core::decode::{Header, OwnedRecord};
use crate::core::fold::{Batch, Verdict};
use crate::core::progress::Position;
use crate::core::rollup::Rollup;
use crate::services::store::Result;
use crate::services::store::sql::SqlType::{Bool, Bytes, Int, Name, Text, Time};
use crate::services::store::sql::{
    Datum, Dialect, Fields, P, PageSize, Table, Transaction, unreadable,
};

/// So much fits MariaDB's default packet. A server with a smaller one keeps less.
const MAX_KEPT_BYTES: usize = 15 << 20;

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let columns = [
        ("topic", Text),
        ("cause", Text),
        ("status", Name),
        ("rejected_at", Time),
        // Its offset has since been given to another record.
        ("superseded", Bool),
        // Null once the bytes that follow are gone.
        ("kept_since", Time),
        ("payload", Bytes),
        ("record_key", Bytes),
        ("headers", Text),
        ("timestamp_ms", Int),
    ];
    let key = ["topic_number", "partition", "generation", "offset", "element"].map(|it| (it, Int));
    super::table("tallyfold_rejects", &key, &columns, false)
});

/// The table, with an index that finds the bytes that are due to go.
pub fn create_statement(dialect: &Dialect) -> String {
    let columns = format!("{}, kept_since", dialect.quote("rollup"));
    TABLE.create_with_index(dialect, "tallyfold_rejects_kept", &columns)
}

const STATUSES: [(&str, Verdict); 4] = [
    ("rejected", Verdict::Rejected),
    ("filtered", Verdict::Filtered),
    ("counted", Verdict::Counted { is_repeat: false }),
    ("counted_repeat", Verdict::Counted { is_repeat: true }),
];

fn status(verdict: Verdict) -> &'static str {
    STATUSES.iter().find(|(_, known)| *known == verdict).expect("all are listed").0
}

#[derive(Clone, Debug)]
pub struct StoredReject {
    pub generation: i64,
    /// `None`: `record` holds only its offset and timestamp.
    pub kept_since: Option<i64>,
    pub record: OwnedRecord,
}

pub async fn add(
    tx: &mut Transaction,
    rollup: &Rollup,
    batches: &[&Batch],
    now_us: i64,
) -> Result<()> {
    let rows = tx.dialect().bulk_rows(TABLE.columns.len());
    for batch in batches {
        for rejects in batch.rejects.chunks(rows) {
            let mut datums = Vec::with_capacity(rejects.len() * TABLE.columns.len());
            for reject in rejects {
                let record = &reject.record;
                let Position { topic, partition, offset, element } =
                    Position::of_record(batch.partition, record.offset);
                let key =
                    [topic.into(), partition.into(), batch.generation, offset, element.into()];
                datums.push(Datum::text(&rollup.name));
                datums.extend(key.map(Datum::Int));
                datums.extend([&rollup.topic, &reject.cause, "rejected"].map(Datum::text));
                datums.extend([Datum::Time(now_us), Datum::Bool(false)]);
                let kept = [
                    Datum::Time(now_us),
                    Datum::or_null(record.payload.as_deref(), Datum::bytes),
                    Datum::or_null(record.key.as_deref(), Datum::bytes),
                    headers_text(record),
                ];
                let bytes = kept.iter().map(Datum::size).sum::<usize>();
                let fits = bytes <= MAX_KEPT_BYTES
                    && bytes + reject.cause.len() + 1024 <= tx.max_row_bytes();
                datums.extend(kept.map(|datum| if fits { datum } else { Datum::Null }));
                datums.push(Datum::or_null(record.timestamp_ms, Datum::Int));
            }
            tx.insert(&TABLE, &datums, "").await?;
        }
    }
    Ok(())
}

/// A JSON list of names and values in base64, since neither need be text.
fn headers_text(record: &OwnedRecord) -> Datum<'static> {
    if record.headers.is_empty() {
        return Datum::Null;
    }
    let encode = |bytes: &Vec<u8>| BASE64_STANDARD.encode(bytes);
    let headers =
        record.headers.iter().map(|(name, value)| (encode(name), value.as_ref().map(encode)));
    Datum::Text(serde_json::json!(headers.collect::<Vec<_>>()).to_string().into())
}

fn parse_headers(text: &str) -> Option<Vec<Header>> {
    let headers: Vec<(String, Option<String>)> = serde_json::from_str(text).ok()?;
    let decode = |text: String| BASE64_STANDARD.decode(text).ok();
    let decode_both = |(name, value)| match value {
        Some(value) => Some((decode(name)?, Some(decode(value)?))),
        None => Some((decode(name)?, None)),
    };
    headers.into_iter().map(decode_both).collect()
}

pub(super) fn parse_status(text: &str) -> Result<Verdict> {
    let known = STATUSES.iter().find(|(known, _)| *known == text);
    known.map(|(_, verdict)| *verdict).ok_or_else(|| unreadable("reject's status"))
}

/// Some of a partition's open rejects that follow a generation and offset. They have one generation.
pub async fn open_after(
    tx: &mut Transaction,
    rollup: &str,
    partition: i32,
    (generation, offset): (i64, i64),
    size: &mut PageSize,
) -> Result<Vec<StoredReject>> {
    let among = super::among(tx, [partition]);
    // Apart, each is one range of the primary key on every database.
    for after in [
        format!("generation = {generation} AND \"offset\" > {offset}"),
        format!("generation > {generation}"),
    ] {
        let rest = format!(
            "WHERE \"rollup\" = {P} AND {among} AND {after} AND status = 'rejected' \
             ORDER BY generation, \"offset\""
        );
        let rows = tx.page(&TABLE, &rest, &[Datum::text(rollup)], size).await?.rows;
        let mut page = rows.into_iter().map(Fields::new).map(parse).collect::<Result<Vec<_>>>()?;
        if let Some(generation) = page.first().map(|reject| reject.generation) {
            page.retain(|reject| reject.generation == generation);
            return Ok(page);
        }
    }
    Ok(Vec::new())
}

fn parse(mut row: Fields) -> Result<StoredReject> {
    let (generation, offset) = (row.skip_to(&TABLE, "generation").int()?, row.int()?);
    let kept_since = row.skip_to(&TABLE, "kept_since").maybe_int()?;
    let (payload, key) = (row.maybe_bytes()?, row.maybe_bytes()?);
    let headers = row.maybe_text()?.map_or(Some(Vec::new()), |text| parse_headers(&text));
    let headers = headers.ok_or_else(|| unreadable("list of headers"))?;
    let record = OwnedRecord {
        offset,
        payload,
        key,
        headers,
        timestamp_ms: row.maybe_int()?,
        leader_epoch: None,
    };
    Ok(StoredReject { generation, kept_since, record })
}

/// Records what a retry made of these rejects of one partition and generation.
pub async fn settle(
    tx: &mut Transaction,
    rollup: &str,
    (partition, generation): (i32, i64),
    offsets: &[i64],
    verdict: Verdict,
) -> Result<()> {
    let offsets: Vec<_> = offsets.iter().map(i64::to_string).collect();
    let sql = format!(
        "UPDATE {} SET status = {P} WHERE \"rollup\" = {P} AND {} \
         AND generation = {generation} AND \"offset\" IN ({})",
        tx.name(&TABLE),
        super::among(tx, [partition]),
        offsets.join(", ")
    );
    tx.execute(&sql, &[Datum::text(status(verdict)), Datum::text(rollup)]).await.map(drop)
}

/// Notes that the partition's offsets from `offset` on now belong to other records.
pub async fn supersede(
    tx: &mut Transaction,
    rollup: &str,
    partition: i32,
    offset: i64,
) -> Result<()> {
    let sql = format!(
        "UPDATE {} SET superseded = TRUE WHERE \"rollup\" = {P} AND {} AND \"offset\" >= {offset}",
        tx.name(&TABLE),
        super::among(tx, [partition]),
    );
    tx.execute(&sql, &[Datum::text(rollup)]).await.map(drop)
}

/// How many of a rollup's rejects still have their bytes.
pub async fn kept(tx: &mut Transaction, rollup: &str) -> Result<i64> {
    let rest =
        format!("FROM {} WHERE \"rollup\" = {P} AND kept_since IS NOT NULL", tx.name(&TABLE));
    tx.fetch_one(&[("COUNT(*)", Int)], &rest, &[Datum::text(rollup)]).await?.int()
}
