//! Reading a rollup's rows in key order, a page at a time, through its primary key alone.

use super::sql::{Column, Datum, Dialect, Engine, Fields, P, SqlType, Transaction};
use super::{Layout, Result, Role, StoredRow};

const BUCKETS_PER_PAGE: usize = 500;

pub struct Scan<'a> {
    layout: &'a Layout,
    /// Those not yet read to their end. A rollup without buckets has one.
    buckets: &'a [i64],
    /// Positions in the table's key, with the value wanted there.
    fixed: &'a [(usize, Datum<'a>)],
    /// The other positions after the bucket.
    free: Vec<usize>,
    /// The last row read, if its bucket may hold more.
    after: Option<Vec<Datum<'static>>>,
    page: std::vec::IntoIter<Vec<Datum<'static>>>,
}

impl<'a> Scan<'a> {
    /// The key begins with the bucket, so naming each bucket lets the database seek to `fixed`.
    pub async fn new(
        tx: &mut Transaction,
        layout: &'a Layout,
        buckets: &'a [i64],
        fixed: &'a [(usize, Datum<'a>)],
    ) -> Result<Self> {
        if tx.dialect().engine == Engine::Postgres {
            // With stale statistics it would sort a whole bucket for each page.
            tx.script("SET LOCAL enable_sort = off").await?;
        }
        let keys = usize::from(layout.shape.rollup.bucket.is_some())..layout.table.key_len;
        let free = keys.filter(|at| fixed.iter().all(|(fixed, _)| fixed != at)).collect();
        Ok(Self { layout, buckets, fixed, free, after: None, page: Vec::new().into_iter() })
    }

    pub async fn next(&mut self, tx: &mut Transaction) -> Result<Option<StoredRow>> {
        while self.page.len() == 0 && !self.buckets.is_empty() {
            self.read_page(tx).await?;
        }
        self.page.next().map(|row| self.layout.parse_row(&row)).transpose()
    }

    async fn read_page(&mut self, tx: &mut Transaction) -> Result<()> {
        let has_sketches = self.layout.parts.iter().any(|(_, role)| *role == Role::Sketch);
        let most = if has_sketches { 1000 } else { 5000 };
        let buckets = if self.after.is_some() { 1 } else { BUCKETS_PER_PAGE };
        let buckets = &self.buckets[..buckets.min(self.buckets.len())];
        let (selection, scalars) = self.selection(tx.dialect(), buckets);
        let rest = format!("{selection} LIMIT {most}");
        let rows = tx.select(&self.layout.table, &rest, &scalars).await?;

        let last = rows.get(most - 1);
        self.after = last.filter(|_| !self.free.is_empty()).cloned();
        let done = match (last.map(|row| &row[0]), self.layout.shape.rollup.bucket) {
            (None, _) => buckets.len(),
            (Some(Datum::Time(last) | Datum::Date(last)), Some(_)) => {
                buckets.partition_point(|bucket| bucket < last) + usize::from(self.after.is_none())
            }
            _ => usize::from(self.after.is_none()),
        };
        self.buckets = &self.buckets[done..];
        self.page = rows.into_iter();
        Ok(())
    }

    /// `WHERE` and `ORDER BY`.
    fn selection(&self, dialect: &Dialect, buckets: &[i64]) -> (String, Vec<Datum<'a>>) {
        let key = self.layout.table.key();
        let (mut conditions, mut scalars) = (vec!["TRUE".to_owned()], Vec::new());
        let mut order = self.free.clone();
        if self.layout.shape.rollup.bucket.is_some() {
            conditions.push(format!("t.bucket IN ({})", vec![P; buckets.len()].join(", ")));
            scalars.extend(buckets.iter().map(|bucket| Datum::of_time(*bucket, key[0].sql_type)));
            order.insert(0, 0);
        }
        for (at, value) in self.fixed {
            conditions.push(compare(dialect, &key[*at], "="));
            scalars.push(value.clone());
        }
        if let Some(after) = &self.after {
            let (condition, positions) = self.beyond(dialect);
            conditions.push(condition);
            scalars.extend(positions.into_iter().map(|at| after[at].clone()));
        }
        let order = list(order.iter().map(|at| name(dialect, &key[*at])));
        let order = if order.is_empty() { order } else { format!("ORDER BY {order}") };
        (format!("WHERE {} {order}", conditions.join(" AND ")), scalars)
    }

    /// That the free columns are past a row's, and the position in that row of each parameter.
    fn beyond(&self, dialect: &Dialect) -> (String, Vec<usize>) {
        let key = self.layout.table.key();
        if dialect.engine != Engine::MySql {
            let names = list(self.free.iter().map(|at| name(dialect, &key[*at])));
            let values = list(self.free.iter().map(|at| dialect.parameter(key[*at].sql_type)));
            return (format!("({names}) > ({values})"), self.free.clone());
        }
        // MySQL seeks only to a comparison that is spelled out.
        let (last, leading) = self.free.split_last().expect("else a bucket has one row");
        let condition = leading.iter().rfold(compare(dialect, &key[*last], ">"), |rest, at| {
            let [greater, equal] = [">", "="].map(|sign| compare(dialect, &key[*at], sign));
            format!("({greater} OR {equal} AND {rest})")
        });
        (condition, leading.iter().flat_map(|at| [*at; 2]).chain([*last]).collect())
    }
}

impl Layout {
    /// The newest bucket that is not wholly among the table's last `rows` rows, if there is one.
    pub async fn bucket_beyond(&self, tx: &mut Transaction, rows: usize) -> Result<Option<i64>> {
        let (column, order) = match self.shape.rollup.bucket {
            Some(_) => (("t.bucket", self.table.columns[0].sql_type), "ORDER BY t.bucket DESC"),
            None => (("TRUE", SqlType::Bool), ""),
        };
        let rest = format!("FROM {} t {order} LIMIT 1 OFFSET {rows}", tx.name(&self.table));
        Ok(tx.fetch(&[column], &rest, &[]).await?.pop().map(|row| Fields::new(row).int()))
    }

    /// The same without the helper columns that have one of these roles.
    pub fn without(mut self, roles: &[Role]) -> Self {
        let is_kept = |(_, role): &(usize, Role)| !roles.contains(role);
        let mut kept =
            std::iter::repeat_n(true, self.table.key_len).chain(self.parts.iter().map(is_kept));
        self.table.columns.retain(|_| kept.next().unwrap_or(true));
        self.parts.retain(is_kept);
        self
    }
}

/// A bare name in `ORDER BY` would mean the column as it is selected, which may be cast to text.
fn name(dialect: &Dialect, column: &Column) -> String {
    format!("t.{}", dialect.quote(&column.name))
}

fn compare(dialect: &Dialect, column: &Column, sign: &str) -> String {
    format!("{} {sign} {}", name(dialect, column), dialect.parameter(column.sql_type))
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
