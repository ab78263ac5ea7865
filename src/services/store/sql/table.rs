//! A table's columns, and the statements that follow from them.

use super::{Dialect, Engine, SqlType};

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub sql_type: SqlType,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    /// The primary key comes first.
    pub columns: Vec<Column>,
    pub key_len: usize,
    /// Its rows are updated again and again, and the database keeps their `_updated_at`.
    pub churns: bool,
}

impl Column {
    pub fn new(name: &str, sql_type: SqlType) -> Self {
        Self { name: name.into(), sql_type }
    }

    pub fn definition(&self, dialect: &Dialect) -> String {
        let name = dialect.quote(&self.name);
        match (dialect.engine, self.sql_type) {
            // Without a type, it holds an integer or, past 64 bits, text. The check keeps SQLite
            // from turning a sum that overflows into a float.
            (Engine::Sqlite, SqlType::Number { scale: 0 }) => {
                format!("{name} CHECK (typeof({name}) <> 'real')")
            }
            (_, sql_type) => format!("{name} {}", dialect.type_name(sql_type)),
        }
    }
}

impl Table {
    pub fn key(&self) -> &[Column] {
        &self.columns[..self.key_len]
    }

    pub fn create(&self, dialect: &Dialect) -> String {
        let mut lines: Vec<_> = self.columns.iter().map(|c| c.definition(dialect)).collect();
        lines[..self.key_len].iter_mut().for_each(|line| line.push_str(" NOT NULL"));
        if self.churns {
            let (time, now) = (dialect.type_name(SqlType::Time), dialect.now());
            lines.push(format!("_updated_at {time} NOT NULL DEFAULT {now}"));
        }
        lines.push(format!("PRIMARY KEY ({})", dialect.names(self.key())));
        let options = match (dialect.engine, self.churns) {
            // Room on each page lets an update stay there and leave the index alone.
            (Engine::Postgres, true) => " WITH (fillfactor = 50)",
            (Engine::MySql, _) => " ENGINE = InnoDB ROW_FORMAT = DYNAMIC",
            (Engine::Sqlite, true) => " WITHOUT ROWID",
            _ => "",
        };
        let name = dialect.table(&self.name);
        format!("CREATE TABLE IF NOT EXISTS {name} (\n  {}\n){options}", lines.join(",\n  "))
    }

    /// Like [`Table::create`], with an index on these columns.
    pub fn create_with_index(&self, dialect: &Dialect, index: &str, columns: &str) -> String {
        let (create, name) = (self.create(dialect), dialect.table(&self.name));
        match dialect.engine {
            // MySQL has no IF NOT EXISTS for an index.
            Engine::MySql => create
                .replace("  PRIMARY KEY", &format!("  INDEX {index} ({columns}),\n  PRIMARY KEY")),
            _ => format!("{create};\nCREATE INDEX IF NOT EXISTS {index} ON {name} ({columns})"),
        }
    }

    /// Like [`Table::create`], with a column that is not worth compressing.
    pub fn create_uncompressed(&self, dialect: &Dialect, column: &str) -> String {
        let (create, name) = (self.create(dialect), dialect.table(&self.name));
        match dialect.engine {
            Engine::Postgres => {
                format!("{create};\nALTER TABLE {name} ALTER {column} SET STORAGE EXTERNAL")
            }
            _ => create,
        }
    }

    /// What follows an `INSERT` to make it an upsert. `merge` gives a column's new content from
    /// the names of its old and its offered value; the old row is [`Dialect::old`].
    pub fn on_conflict(
        &self,
        dialect: &Dialect,
        merge: impl Fn(usize, &str, &str) -> String,
    ) -> String {
        let columns = self.columns.iter().enumerate().skip(self.key_len);
        let assign = |(position, column): (usize, &Column)| {
            let (old, new) = (dialect.old(&column.name), dialect.offered(&column.name));
            format!("{} = {}", dialect.quote(&column.name), merge(position, &old, &new))
        };
        let stamp = self.churns.then(|| format!("_updated_at = {}", dialect.now()));
        let assignments = columns.map(assign).chain(stamp).collect::<Vec<_>>().join(", ");
        match dialect.engine {
            Engine::MySql => format!("ON DUPLICATE KEY UPDATE {assignments}"),
            _ => format!("ON CONFLICT ({}) DO UPDATE SET {assignments}", dialect.names(self.key())),
        }
    }

    pub fn on_conflict_replace(&self, dialect: &Dialect) -> String {
        self.on_conflict(dialect, |_, _, new| new.into())
    }
}
