//! Whether this user may create and use the tables.

use std::sync::Arc;

use super::sql::Access;
use super::{Layout, Result, Step, Store, books};
use crate::core::rollup::Shape;

impl Store {
    /// The rights that are needed, as SQL comments.
    pub fn grants(&self, shapes: &[Arc<Shape>]) -> String {
        let own = books::tables().map(|table| table.name.as_str());
        self.dialect().grants(own.into_iter().chain(shapes.iter().map(|shape| shape.name())))
    }

    /// Why this user can't take the `pending` steps, or use the tables. It changes nothing.
    pub async fn missing_rights(
        &self,
        shapes: &[Arc<Shape>],
        pending: &[Step],
    ) -> Result<Vec<String>> {
        let mut refusals = Vec::new();
        let mut statements = pending.iter().flat_map(|step| &step.statements);
        if let Some(create) = statements.rfind(|it| it.starts_with("CREATE TABLE")) {
            let refusal = self.begin(Access::Write).await?.creation_refusal(create).await?;
            refusals.extend(refusal.map(|cause| format!("this user can't create tables: {cause}")));
        }
        let totals = Vec::from_iter(shapes.iter().map(|shape| Layout::of_new(shape).table));
        for table in books::tables().into_iter().chain(&totals) {
            refusals.extend(self.begin(Access::Write).await?.use_refusal(table).await?);
        }
        Ok(refusals)
    }
}
