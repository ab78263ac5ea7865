//! `tallyfold_rejects`: each event that a rollup could not count.

use std::sync::LazyLock;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use crate::core::decode::{Header, OwnedRecord};
use crate::core::fold::{Batch, EventId, Reject, Verdict};
use crate::core::progress::PartitionKey;
use crate::services::store::Result;
use crate::services::store::sql::SqlType::{Bool, Bytes, Int, Name, Text, Time};
use crate::services::store::sql::{
    Datum, Dialect, Fields, P, PageSize, Table, Transaction, unreadable,
};

/// So much fits MariaDB's default packet. A server with a smaller one keeps less.
const MAX_KEPT_BYTES: usize = 15 << 20;
const NO_BYTES: [Datum<'static>; 3] = [Datum::Null, Datum::Null, Datum::Null];
/// The cause of an event that had no row of its own.
const WHOLE_RECORD: &str = "its record was rejected as a whole";

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let columns = [
        ("topic", Text),
        ("cause", Text),
        ("status", Name),
        ("rejected_at", Time),
        // Its offset has since been given to another record.
        ("superseded", Bool),
        // Null once its record's bytes are gone.
        ("kept_since", Time),
        ("payload", Bytes),
        ("record_key", Bytes),
        ("headers", Text),
        ("timestamp_ms", Int),
        // Else it stands for its whole record.
        ("is_element", Bool),
        ("is_repeat", Bool),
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

/// A record whose bytes are kept, and which has events that are still rejected.
#[derive(Clone, Debug)]
pub struct OpenRecord {
    pub generation: i64,
    pub record: OwnedRecord,
    /// `None` stands for the whole record. Each has its [`Reject::is_repeat`].
    pub elements: Vec<(Option<u16>, Option<bool>)>,
    /// What its row has in `rejected_at`, `superseded` and `kept_since`.
    history: [Datum<'static>; 3],
}

/// What is selected for an [`EventId`]'s element.
pub(super) fn element(tx: &Transaction) -> &'static str {
    if tx.reads_format_1 { "NULL" } else { "CASE WHEN is_element THEN element END" }
}

/// A row up to its `status`.
fn push_start<'a>(
    (rollup, batch, generation): (&'a str, &'a Batch, i64),
    (offset, element): EventId,
    (cause, verdict): (&'a str, Verdict),
    out: &mut Vec<Datum<'a>>,
) {
    out.push(Datum::text(rollup));
    out.extend(super::key_datums(batch.key()));
    out.extend([generation, offset, element.unwrap_or(0).into()].map(Datum::Int));
    out.extend([&*batch.partition.topic, cause, status(verdict)].map(Datum::text));
}

/// A record's bytes go into the row of its first reject alone.
pub async fn add(
    tx: &mut Transaction,
    rollup: &str,
    batches: &[&Batch],
    now_us: i64,
) -> Result<()> {
    let rows = tx.dialect().bulk_rows(TABLE.columns.len());
    for batch in batches {
        let (mut last_offset, mut fits) = (None, false);
        for rejects in batch.rejects.chunks(rows) {
            let mut datums = Vec::with_capacity(rejects.len() * TABLE.columns.len());
            for Reject { record, element, cause, is_repeat } in rejects {
                let (origin, id) = ((rollup, *batch, batch.generation), (record.offset, *element));
                push_start(origin, id, (cause, Verdict::Rejected), &mut datums);
                let mut kept = NO_BYTES;
                if last_offset.replace(record.offset) != Some(record.offset) {
                    kept = [
                        Datum::or_null(record.payload.as_deref(), Datum::bytes),
                        Datum::or_null(record.key.as_deref(), Datum::bytes),
                        headers_text(record),
                    ];
                    let bytes = kept.iter().map(Datum::size).sum::<usize>();
                    fits =
                        bytes <= MAX_KEPT_BYTES && bytes + cause.len() + 1024 <= tx.max_row_bytes();
                }
                let kept_since = Datum::or_null(fits.then_some(now_us), Datum::Time);
                datums.extend([Datum::Time(now_us), Datum::Bool(false), kept_since]);
                datums.extend(if fits { kept } else { NO_BYTES });
                datums.extend(ending(record, *element, *is_repeat));
            }
            tx.insert(&TABLE, &datums, "").await?;
        }
    }
    Ok(())
}

/// A row after its bytes.
fn ending(
    record: &OwnedRecord,
    element: Option<u16>,
    is_repeat: Option<bool>,
) -> [Datum<'static>; 3] {
    let timestamp = Datum::or_null(record.timestamp_ms, Datum::Int);
    [timestamp, Datum::Bool(element.is_some()), Datum::or_null(is_repeat, Datum::Bool)]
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

/// Some of a partition's open records that follow a generation and offset. They have one generation.
pub async fn open_after(
    tx: &mut Transaction,
    rollup: &str,
    partition: PartitionKey,
    (generation, offset): (i64, i64),
    size: &mut PageSize,
) -> Result<Vec<OpenRecord>> {
    let (table, its) =
        (tx.name(&TABLE), format!("\"rollup\" = {P} AND {}", super::among(tx, [partition])));
    let is_open = format!(
        "payload IS NOT NULL AND (status = 'rejected' OR is_element AND EXISTS (SELECT 1 FROM {table} o \
         WHERE {its} AND o.generation = t.generation AND o.\"offset\" = t.\"offset\" AND o.status = 'rejected'))"
    );
    // Apart, each is one range of the primary key on every database.
    for after in [
        format!("generation = {generation} AND \"offset\" > {offset}"),
        format!("generation > {generation}"),
    ] {
        let rest = format!("WHERE {its} AND {after} AND {is_open} ORDER BY generation, \"offset\"");
        let rows =
            tx.page(&TABLE, &rest, &[Datum::text(rollup), Datum::text(rollup)], size).await?.rows;
        let mut page = rows.into_iter().map(Fields::new).map(parse).collect::<Result<Vec<_>>>()?;
        let Some(generation) = page.first().map(|open| open.generation) else { continue };
        page.retain(|open| open.generation == generation);
        let offsets =
            Vec::from_iter(page.iter().map(|open| open.record.offset.to_string())).join(", ");
        let rest = format!(
            "FROM {table} WHERE {its} AND generation = {generation} AND \"offset\" IN ({offsets}) \
             AND status = 'rejected'"
        );
        let add = |mut row: Fields| {
            let offset = row.int()?;
            let at = page.partition_point(|open| open.record.offset < offset);
            page[at].elements.push((row.maybe_int()?.map(|it| it as u16), row.maybe_flag()?));
            Ok(())
        };
        let columns = [("\"offset\"", Int), (element(tx), Int), ("is_repeat", Bool)];
        return tx.for_each(&columns, &rest, &[Datum::text(rollup)], add).await.map(|()| page);
    }
    Ok(Vec::new())
}

fn parse(mut row: Fields) -> Result<OpenRecord> {
    let (_, partition) = super::parse_key(row.skip())?;
    let (generation, offset) = (row.int()?, row.int()?);
    let rejected_at = Datum::Time(row.skip_to(&TABLE, "rejected_at").int()?);
    let history =
        [rejected_at, Datum::Bool(row.flag()?), Datum::or_null(row.maybe_int()?, Datum::Time)];
    let (payload, key) = (row.maybe_bytes()?, row.maybe_bytes()?);
    let headers = row.maybe_text()?.map_or(Some(Vec::new()), |text| parse_headers(&text));
    let headers = headers.ok_or_else(|| unreadable("list of headers"))?;
    let timestamp_ms = row.maybe_int()?;
    let record =
        OwnedRecord { partition, offset, payload, key, headers, timestamp_ms, leader_epoch: None };
    Ok(OpenRecord { generation, record, elements: Vec::new(), history })
}

/// Records what a retry made of a page's events. A record that was rejected as a whole, and now has
/// several, gets a row for each. Gives how many rows that adds.
pub async fn settle(
    tx: &mut Transaction,
    rollup: &str,
    (page, batch): (&[OpenRecord], &Batch),
    settled: &[(EventId, Verdict)],
) -> Result<i64> {
    let rejected = batch.rejects.iter().filter(|reject| reject.element.is_some()).map(|reject| {
        (
            (reject.record.offset, reject.element),
            (&*reject.cause, Verdict::Rejected),
            reject.is_repeat,
        )
    });
    let settled = settled.iter().map(|(id, verdict)| (*id, (WHOLE_RECORD, *verdict), None));
    let (mut datums, mut added) = (Vec::new(), 0);
    for (id @ (offset, element), outcome, is_repeat) in settled.chain(rejected) {
        let open = &page[page.partition_point(|open| open.record.offset < offset)];
        added += i64::from(element > Some(0) && open.elements[0].0.is_none());
        push_start((rollup, batch, open.generation), id, outcome, &mut datums);
        datums.extend(open.history.iter().cloned().chain(NO_BYTES));
        datums.extend(ending(&open.record, element, is_repeat));
    }
    let on_conflict = TABLE.on_conflict(tx.dialect(), |column, old, new| {
        let changes = ["status", "is_element", "is_repeat"].contains(&&*TABLE.columns[column].name);
        if changes { new } else { old }.into()
    });
    tx.insert(&TABLE, &datums, &on_conflict).await.map(|()| added)
}

/// How many of a rollup's open rejects can't be retried, since their bytes are gone.
pub async fn open_without_bytes(tx: &mut Transaction, rollup: &str) -> Result<i64> {
    count(tx, rollup, "kept_since IS NULL AND status = 'rejected'").await
}

/// Notes that the partition's offsets from `offset` on now belong to other records.
pub async fn supersede(
    tx: &mut Transaction,
    rollup: &str,
    partition: PartitionKey,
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
    count(tx, rollup, "kept_since IS NOT NULL").await
}

async fn count(tx: &mut Transaction, rollup: &str, condition: &str) -> Result<i64> {
    let rest = format!("FROM {} WHERE \"rollup\" = {P} AND {condition}", tx.name(&TABLE));
    tx.fetch_one(&[("COUNT(*)", Int)], &rest, &[Datum::text(rollup)]).await?.int()
}
