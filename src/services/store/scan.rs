//! Reading a rollup's rows in key order, a page at a time, through its primary key alone.

use super::sql::{Datum, Dialect, Fields, P, Page, PageSize, SqlType, Transaction};
use super::{Layout, Result, Role, Snapshot, StoredRow};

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
    size: PageSize,
}

impl<'a> Scan<'a> {
    /// The key begins with the bucket, so naming each bucket lets the database seek to `fixed`.
    pub async fn new(
        snapshot: &mut Snapshot,
        layout: &'a Layout,
        buckets: &'a [i64],
        fixed: &'a [(usize, Datum<'a>)],
    ) -> Result<Self> {
        snapshot.tx.forbid_sorting().await?;
        let keys = usize::from(layout.shape.rollup.bucket.is_some())..layout.table.key_len;
        let free = keys.filter(|at| fixed.iter().all(|(fixed, _)| fixed != at)).collect();
        Ok(Self {
            layout,
            buckets,
            fixed,
            free,
            after: None,
            page: Vec::new().into_iter(),
            size: PageSize::up_to(5000),
        })
    }

    pub async fn next(&mut self, snapshot: &mut Snapshot) -> Result<Option<StoredRow>> {
        while self.page.len() == 0 && !self.buckets.is_empty() {
            self.read_page(&mut snapshot.tx).await?;
        }
        self.page.next().map(|row| self.layout.parse_row(&row)).transpose()
    }

    async fn read_page(&mut self, tx: &mut Transaction) -> Result<()> {
        let most = self.size.rows();
        let buckets = if self.after.is_some() { 1 } else { BUCKETS_PER_PAGE };
        let buckets = &self.buckets[..buckets.min(self.buckets.len())];
        let (selection, scalars) = self.selection(tx.dialect(), buckets);
        let Page { rows, is_cut, .. } =
            tx.page(&self.layout.table, &selection, &scalars, &mut self.size).await?;

        let last = rows.last().filter(|_| is_cut || rows.len() == most);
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
            conditions.push(dialect.compare(&key[*at], "="));
            scalars.push(value.clone());
        }
        if let Some(after) = &self.after {
            let (condition, positions) =
                dialect.beyond(&Vec::from_iter(self.free.iter().map(|at| &key[*at])));
            conditions.push(condition);
            scalars.extend(positions.into_iter().map(|at| after[self.free[at]].clone()));
        }
        // A bare name would mean the column as it is selected, which may be cast to text.
        let order = order.iter().map(|at| format!("t.{}", dialect.quote(&key[*at].name)));
        let order = Vec::from_iter(order).join(", ");
        let order = if order.is_empty() { order } else { format!("ORDER BY {order}") };
        (format!("WHERE {} {order}", conditions.join(" AND ")), scalars)
    }
}

impl Layout {
    /// The newest bucket that is not wholly among the table's last `rows` rows, if there is one.
    pub async fn bucket_beyond(&self, snapshot: &mut Snapshot, rows: usize) -> Result<Option<i64>> {
        let tx = &mut snapshot.tx;
        let (column, order) = match self.shape.rollup.bucket {
            Some(_) => (("t.bucket", self.table.columns[0].sql_type), "ORDER BY t.bucket DESC"),
            None => (("CAST(0 AS DECIMAL)", SqlType::Number { scale: 0 }), ""),
        };
        let rest = format!("FROM {} t {order} LIMIT 1 OFFSET {rows}", tx.name(&self.table));
        tx.fetch(&[column], &rest, &[]).await?.pop().map(|row| Fields::new(row).int()).transpose()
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
