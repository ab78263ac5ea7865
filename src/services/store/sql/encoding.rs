//! Whether the database holds any text, and orders it by its UTF-8 bytes.

use super::{Engine, SqlType, Transaction};
use crate::core::problem::Problem;
use crate::services::store::Result;

impl Transaction {
    /// What is wrong with the database's encoding, if anything, and the remedy.
    pub async fn encoding_fault(&mut self) -> Result<Option<Problem>> {
        let (expression, rest, effect, remedy) = match self.dialect().engine {
            Engine::Postgres => (
                "current_setting('server_encoding')",
                "",
                "can't hold every character that an event may have",
                "use a database made with CREATE DATABASE … ENCODING 'UTF8' TEMPLATE template0",
            ),
            Engine::Sqlite => (
                "encoding",
                "FROM pragma_encoding",
                "orders text differently, so that `min` and `max` of text can be wrong",
                "name a new file in `database.url`; `tallyfold run` creates it in UTF-8",
            ),
            // Each of our columns names its own character set.
            Engine::MySql => return Ok(None),
        };
        let answer = self.fetch_one(&[(expression, SqlType::Text)], rest, &[]).await?.text()?;
        Ok(match answer.as_str() {
            // SQL_ASCII converts nothing: it keeps the UTF-8 that it is given.
            "UTF8" | "UTF-8" | "SQL_ASCII" => None,
            name => Some(
                Problem::new(format!("the database's encoding is {name}, which {effect}"))
                    .help(remedy),
            ),
        })
    }
}
