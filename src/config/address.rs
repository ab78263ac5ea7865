//! What may be shown of a service's URL. A slip of the hand can put a password in any part of it.

use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use url::Url;

use super::error::HIDDEN;
use super::{DatabaseSettings, RegistrySettings};

/// Servers shorten a longer user name when they quote it.
const MAX_QUOTED_USER_BYTES: usize = 32;

/// A database server's address, with the client library's defaults and variables applied.
struct Server {
    engine: &'static str,
    /// Host and port, or a socket.
    place: String,
    database: Option<String>,
    user: String,
    /// The URL has other text that the server reads, and may quote.
    has_options: bool,
    is_split_wrongly: bool,
}

impl Server {
    fn of(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok()?;
        let is_split_wrongly = is_split_wrongly(&url);
        if url.scheme().starts_with("postgres") {
            let it: PgConnectOptions = text.parse().ok()?;
            let host = it.get_socket().map_or(it.get_host().into(), |path| path.to_string_lossy());
            return Some(Self {
                engine: "PostgreSQL",
                place: format!("{host}:{}", it.get_port()),
                database: it.get_database().map(Into::into),
                user: it.get_username().into(),
                has_options: it.get_options().is_some(),
                is_split_wrongly,
            });
        }
        let it: MySqlConnectOptions = text.parse().ok()?;
        let socket = it.get_socket().map(|path| path.display().to_string());
        Some(Self {
            engine: if url.scheme() == "mariadb" { "MariaDB" } else { "MySQL" },
            place: socket.unwrap_or_else(|| format!("{}:{}", it.get_host(), it.get_port())),
            database: it.get_database().map(Into::into),
            user: it.get_username().into(),
            has_options: it.get_collation().is_some(),
            is_split_wrongly,
        })
    }

    fn shown<'a>(&self, part: &'a str, signs: &str) -> &'a str {
        if !self.is_split_wrongly && is_plain(part, signs) { part } else { HIDDEN }
    }
}

impl DatabaseSettings {
    /// The engine, and the server, database and schema or the file. It holds no secret.
    pub fn describe(&self) -> String {
        let url = self.url.expose();
        if url.starts_with("sqlite:") {
            return describe_sqlite(url);
        }
        let Some(server) = Server::of(url) else { return "a database with an invalid URL".into() };
        let database = server.database.as_ref().map_or_else(
            || "no database named".into(),
            |name| format!("database {}", server.shown(name, "")),
        );
        let schema = self.schema.as_ref().map(|name| format!(", schema {name}"));
        let place = server.shown(&server.place, ":/[]");
        format!("{} at {place}, {database}{}", server.engine, schema.unwrap_or_default())
    }

    /// A server's refusal of a connection, without what it quotes of the URL that may be a secret.
    pub fn redact(&self, refusal: &str) -> String {
        let Some(server) = Server::of(self.url.expose()) else { return HIDDEN.into() };
        let Server { database, user, .. } = &server;
        let is_ordinary = !server.has_options
            && database.iter().all(|name| server.shown(name, "") == name)
            && server.shown(user, "@") == user
            && user.is_ascii()
            && user.len() <= MAX_QUOTED_USER_BYTES;
        if !is_ordinary {
            // The server may have shortened, split or escaped what it quotes.
            let quote = refusal.find(|letter| !is_plain_letter(letter, " ,"));
            return quote.map_or(refusal.into(), |at| format!("{} {HIDDEN}", refusal[..at].trim()));
        }
        // The password may stand where the user belongs.
        let is_user = |word: &str| word == user && database.as_ref() != Some(user);
        let ends_word = |letter| !is_plain_letter(letter, "@");
        let words = refusal.split_inclusive(ends_word).flat_map(|piece| {
            let (word, end) = piece.split_at(piece.trim_end_matches(ends_word).len());
            [if is_user(word) { HIDDEN } else { word }, end]
        });
        words.collect()
    }
}

fn describe_sqlite(url: &str) -> String {
    let Ok(options) = url.parse::<SqliteConnectOptions>() else {
        return "SQLite with an invalid URL".into();
    };
    if url.contains(":memory:") || url.contains("mode=memory") {
        return "SQLite in memory".into();
    }
    let file = options.get_filename();
    let file = std::path::absolute(file).unwrap_or_else(|_| file.into()).display().to_string();
    match file.find([';', '&']).filter(|at| file[*at..].contains('=')) {
        Some(parameters) => format!("SQLite file {}{HIDDEN}", &file[..=parameters]),
        None => format!("SQLite file {file}"),
    }
}

impl RegistrySettings {
    /// The URL without its login, its query, or anything else that may be a secret.
    pub fn describe(&self) -> String {
        if self.url.expose().is_empty() {
            return self
                .region
                .as_ref()
                .map_or("AWS Glue".into(), |it| format!("AWS Glue in {it}"));
        }
        let url = Url::parse(self.url.expose()).ok().filter(|url| !is_split_wrongly(url));
        let origin = url.as_ref().map(|url| url.origin().ascii_serialization());
        let (Some(url), Some(origin)) = (url, origin.filter(|it| is_plain(it, ":/[]"))) else {
            return HIDDEN.into();
        };
        match url.path().trim_end_matches('/') {
            path if is_plain(path, "/~") => format!("{origin}{path}"),
            _ => format!("{origin}/{HIDDEN}"),
        }
    }
}

/// A `/`, `?` or `#` in the password ends the login early, and its start then passes for the host
/// or port. The sign is an `@` that comes too late.
fn is_split_wrongly(url: &Url) -> bool {
    url.path().contains('@')
        || url.fragment().is_some_and(|fragment| fragment.contains('@'))
        || url.query_pairs().any(|(key, value)| {
            key.contains('@') || value.contains('@') && !matches!(&*key, "user" | "password")
        })
}

/// Whether it is made of what names are made of, and of `signs`.
fn is_plain(text: &str, signs: &str) -> bool {
    text.chars().all(|letter| is_plain_letter(letter, signs))
}

fn is_plain_letter(letter: char, signs: &str) -> bool {
    letter.is_alphanumeric() || "_-.".contains(letter) || signs.contains(letter)
}
